"""Try the candidates on samples of the training rows, and rank them. The test rows play no part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairast_connectors.runtime.tasks import compute, task
from fairast_scale.algorithms.contract import Algorithm, Baseline
from fairast_scale.records import Record
from fairast_scale.training.eligibility import LeftOut
from fairast_scale.training.fitting import fit_all
from fairast_scale.training.merit import CandidateScore, assess, rank
from fairast_scale.training.options import RecommendOptions
from fairast_scale.training.samples import Failure, FitConfig, Sample, Trial
from fairast_scale.training.splits import TRAINING_SHARE, Split, stratified_order
from fairast_scale.training.study import Study

THESIS_SAMPLE = 5_000
ROUNDS = ((4_000, 30_000), (40_000, 100_000))
"""The rows to train on and to score on."""
SPARE_SURVIVORS = 3
_ROWS_OF_RAREST_LABEL, _ROWS_A_GROUP, _SAMPLE_CELLS = 300, 100, 6_000_000


@dataclass(frozen=True, kw_only=True)
class Standing(Record):
    """A candidate's means over the sample runs of the last round that it took part in."""

    algorithm: str
    name: str
    round: int
    rank_score: float
    distance: float
    utility: float
    degenerate: bool


@dataclass
class Race:
    order: list[Algorithm]
    """Best first. Failed candidates are not among them."""
    standings: dict[str, Standing] = field(default_factory=dict)
    merits: dict[Algorithm, CandidateScore] = field(default_factory=dict)
    """Means over the runs of the latest round."""
    failed: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def run_race(study: Study, options: RecommendOptions, began: float) -> Race:
    race = Race(sorted(study.eligible, key=lambda each: each.card.cost))
    if len(race.order) <= 2:
        return race
    deadline = None if options.time_budget is None else began + options.time_budget
    runners = list(study.eligible)
    for number, (training, scoring) in enumerate(_round_sizes(study), start=1):
        runs = range((number - 1) * options.sample_runs, number * options.sample_runs)
        samples = [task(_draw_sample, study.split, study.recipe, training, scoring, options.seed, run) for run in runs]
        entrants = [Baseline(), *runners]
        fits = fit_all(samples, entrants, options.time_limit, deadline=deadline)
        ahead = task(_load_kernels, fits[-1][0], priority=0)
        *flat, _ = compute([*(fit for row in fits for fit in row), ahead], f"Racing, round {number}")
        outcomes = [flat[start : start + len(entrants)] for start in range(0, len(flat), len(entrants))]
        if not _score_round(race, study, number, entrants, outcomes):
            break
        runners = _survivors(race, study, options)
    return race


def _round_sizes(study: Study) -> list[tuple[int, int]]:
    pool = study.inspection.rows
    if study.options.thesis:
        training = round(TRAINING_SHARE * min(pool, THESIS_SAMPLE))
        return [(training, min(pool, THESIS_SAMPLE) - training)]
    # A rare label or many groups need more rows before a sample says anything; a wide table affords fewer.
    least = max(_ROWS_OF_RAREST_LABEL / study.inspection.rarest_label, _ROWS_A_GROUP * len(study.recipe.treatment))
    most, sizes = _SAMPLE_CELLS / study.width, []
    for training, scoring in ROUNDS:
        training = int(min(max(min(training, most), least), 0.6 * pool))
        sizes.append((training, int(min(max(min(scoring, 3 * most), least), pool - training))))
    return sizes if sizes[1][0] >= 2 * sizes[0][0] else sizes[1:]


def _draw_sample(split: Split, recipe: FitConfig, training: int, scoring: int, seed: int, run: int) -> Sample:
    order = stratified_order(split.pool, seed, run)
    return Sample.of(recipe, split.pool.take(order[:training]), split.pool.take(order[training:][:scoring]), seed + run)


def _load_kernels(after: object) -> None:
    """Use a core that waits for the slowest candidate to load what the final test will need."""
    from fairast_scale.neighbors.local import Neighbours

    Neighbours.find(np.eye(3), np.zeros((3, 0), np.int64))


def _score_round(
    race: Race, study: Study, number: int, entrants: Sequence[Algorithm], outcomes: Sequence[Sequence[Trial | Failure]]
) -> bool:
    """Enter a round's results. Return whether it was run to its end."""
    trials: dict[Algorithm, list[Trial]] = {}
    cut = []
    for algorithm, results in zip(entrants, zip(*outcomes, strict=True), strict=True):
        faults = [each for each in results if isinstance(each, Failure)]
        if fault := next((each for each in faults if not each.out_of_time), None):
            race.failed.append(LeftOut.of(algorithm.card, fault.reason))
            race.order = [each for each in race.order if each is not algorithm]
        elif faults:
            cut.append(algorithm)
        else:
            trials[algorithm] = [each for each in results if isinstance(each, Trial)]
    if cut:
        names = ", ".join(each.card.code for each in cut if not isinstance(each, Baseline)) or "the baseline"
        effect = "the ranking is the first round's" if number > 1 else "they rank last, quickest first"
        race.notes.append(f"The time budget ran out in round {number} before {names} had finished, so {effect}.")
    if (cut and number > 1) or entrants[0] not in trials:
        return False

    baseline = trials[entrants[0]]
    merits = {each: [assess(study, *pair) for pair in zip(trials[each], baseline, strict=True)] for each in trials}
    race.merits = means = {each: CandidateScore.mean(merits[each]) for each in trials}
    if not study.options.thesis:
        # Gaps are far noisier than utilities, so every run uses the mean gap.
        merits = {each: [run._replace(distance=means[each].distance) for run in merits[each]] for each in trials}
    runners = [each for each in race.order if each in trials]
    scores = dict.fromkeys(trials, 0)
    for run in zip(*(merits[each] for each in runners), strict=True):
        for place, at in enumerate(rank(study, run)):
            scores[runners[at]] += len(study.eligible) - place
    for algorithm, mean in means.items():
        race.standings[algorithm.card.code] = Standing(
            algorithm=algorithm.card.code,
            name=algorithm.card.name,
            round=number,
            rank_score=scores[algorithm],
            distance=mean.measured,
            utility=mean.utility,
            degenerate=mean.degenerate > 0.5,
        )
    by_means = [runners[at] for at in rank(study, [means[each] for each in runners])]
    ranked = sorted(by_means, key=lambda each: (race.standings[each.card.code].degenerate, -scores[each]))
    race.order = [*ranked, *(each for each in race.order if each not in trials)]
    return not cut


def _survivors(race: Race, study: Study, options: RecommendOptions) -> list[Algorithm]:
    """Keep the leaders, those that more rows may yet favour, and the best that is blind and draws no lots."""
    leaders, rest = race.order[: options.top], [each for each in race.order[options.top :] if each in race.merits]
    hopefuls = [rest[at] for at in rank(study, [race.merits[each].at_best() for each in rest])]
    plain = [each for each in race.order if each.card.blind_and_certain]
    return list(dict.fromkeys([*leaders, *hopefuls[:SPARE_SURVIVORS], *plain[:1]]))


def frontier(standings: Sequence[Standing]) -> list[Standing]:
    """Return the candidates that no other beats on both distance and utility, nearest the optimum first."""
    best, kept = -np.inf, []
    defined = [each for each in standings if not np.isnan(each.distance) and not each.degenerate]
    for standing in sorted(defined, key=lambda each: (each.distance, -each.utility)):
        if standing.utility > best:
            best = standing.utility
            kept.append(standing)
    return kept
