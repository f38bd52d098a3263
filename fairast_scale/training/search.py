"""The alternatives to a user's own model: refits without its leading drivers, retuned refits, and a correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import listing
from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.sample import BottomK, Drawn, draw_by_content
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.contract import Baseline
from fairast_scale.algorithms.learners import Learner
from fairast_scale.arrays import Flags
from fairast_scale.training.options import StudyOptions
from fairast_scale.training.samples import Entrant, FitConfig
from fairast_scale.training.study import Study

LEADING_DRIVERS, ROWS_A_GROUP = 3, 500

RETUNED = {
    "shallow": ("Refit with shallow trees", Learner("boosting", settings={"num_leaves": 4})),
    "smooth": (
        "Refit with large leaves",
        Learner("boosting", settings={"min_data_in_leaf": 300, "feature_fraction_bynode": 0.5}),
    ),
    "linear": ("Refit as logistic regression", Learner("logistic")),
}


def with_alternatives(study: Study) -> tuple[Study, list[str]]:
    """Add the refits to a study of the user's model. Return its drivers too."""
    drivers, entrants = _drivers(study.data.snapshot, study.summary, study.options), []
    for entrant in study.entrants:
        if entrant.card.continues_from_scores and entrant.config.score is not None:
            card = replace(
                entrant.card, code=f"{entrant.card.code}-refit", name=f"Refit by {entrant.card.name.lower()}"
            )
            entrants.append(replace(entrant, config=study.config, card=card))
            entrant = replace(entrant, card=replace(entrant.card, name=f"{entrant.card.name} on today's model"))
        entrants.append(entrant)
    return replace(study, entrants=[*entrants, *_refits(study.config, drivers)]), drivers


def _drivers(snapshot: Snapshot, summary: LabelSummary, options: StudyOptions) -> list[str]:
    """Return the model's columns by their part in the gap between its best and worst scored groups, largest first."""
    model, groups = options.using, summary.groups
    size = int(np.clip(model.affordable_rows // len(groups), 30, ROWS_A_GROUP))
    reads = list(dict.fromkeys([*model.columns, *groups.columns]))
    sample = BottomK(reads, size, partial(draw_by_content, seed=options.seed), groups.encode).defer(snapshot)
    judged = summary.judged if summary.judged.sum() >= 2 else summary.sides >= 0
    [shares] = compute([task(_shares, sample, model=model, judged=judged, seed=options.seed)], "Finding the drivers")
    return [model.columns[at] for at in np.argsort(-shares, kind="stable") if shares[at] > 0]


def _shares(sample: Drawn, model: Any, judged: Flags, seed: int) -> Any:
    kept = np.flatnonzero(judged[sample.stratum])
    parts, group, copies = model.contributions(sample.rows.take(kept), seed), sample.stratum[kept], sample.copies[kept]
    means = np.array([np.average(parts[group == each], 0, copies[group == each]) for each in np.unique(group)])
    return means[means.sum(axis=1).argmax()] - means[means.sum(axis=1).argmin()]


def _refits(config: FitConfig, drivers: Sequence[str]) -> list[Entrant]:
    """Return unconstrained refits: as it is, retuned, and without each leading driver and those before it."""
    names = [each.name for each in config.features]
    leading = [name for name in drivers if name in names][: min(LEADING_DRIVERS, len(names) - 1)]
    dropped = [*([name] for name in leading), *(leading[:count] for count in range(2, len(leading) + 1))]
    configs = {("refit", "Refit on the same features"): config}
    configs |= {(f"refit-{code}", name): replace(config, learner=learner) for code, (name, learner) in RETUNED.items()}
    for gone in dropped:
        features = [each for each in config.features if each.name not in gone]
        configs[f"without-{'+'.join(gone)}", f"Refit without {listing(gone)}"] = replace(config, features=features)
    return [
        Entrant(Baseline(), each, replace(Baseline.card, code=code, name=name, stage="pre"), always_tested=True)
        for (code, name), each in configs.items()
    ]
