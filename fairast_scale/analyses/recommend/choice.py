"""Compare tested models: with one another, and with today's decisions."""

from collections.abc import Sequence

import numpy as np

from fairast_scale.analyses.recommend.results import Finalist


def statistically_tied(first: Finalist, other: Finalist, utility: str) -> bool:
    """Whether neither the gap nor the utility differs by more than the two intervals explain."""

    def close(name: str, a: float, b: float) -> bool:
        widths = [np.ptp(each.intervals.get(name, (0, 0))) / 2 for each in (first, other)]
        return bool(abs(a - b) <= np.hypot(*widths))

    same_gap = (first.within_tolerance and other.within_tolerance) or close("distance", first.distance, other.distance)
    return same_gap and close(utility, first.utility, other.utility)


def improves_on(today: Finalist, model: Finalist, tolerance: float) -> bool:
    """Whether a model is shown to narrow a gap that is too wide, or to be more useful at a gap that is no worse."""
    change, narrower = model.change, model.distance < today.distance
    if change is None or change.against != today.algorithm or np.isnan(today.distance):
        return True
    if today.measures["selection_rate"] in (0, 1):  # No gap, but no use either.
        return model.utility > today.utility
    if today.reads_protected and not model.reads_protected and (narrower or model.within_tolerance):
        return narrower or model.utility > today.utility
    if not narrower and model.utility <= today.utility:
        return False
    # Where today's gap is beyond doubt too wide, a narrower one need not also be proven.
    beyond_doubt = today.intervals.get("distance", (today.distance,))[0] > tolerance
    proven = change.intervals.get("distance", (0, change.distance))[1] < 0
    if narrower and not today.within_tolerance and (proven or (beyond_doubt and model.within_tolerance)):
        return True
    return change.intervals["utility"][0] > 0 and (narrower or model.within_tolerance)


def frontier(models: Sequence[Finalist], always: Sequence[Finalist] = ()) -> list[Finalist]:
    """Return the models that no other beats on both gap and utility, and ``always``, the narrowest gap first."""
    best = -np.inf
    kept: dict[tuple[float, float], Finalist] = {}
    defined = [each for each in (*always, *models) if not np.isnan(each.distance) and not each.degenerate]
    for model in sorted(defined, key=lambda each: (each.distance, -each.utility)):
        if model.utility > best or any(model is each for each in always):
            kept.setdefault((model.distance, model.utility), model)
        best = max(best, model.utility)
    return list(kept.values())
