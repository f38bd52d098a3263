"""FairAST: shortlist, race, and test the leaders on the whole table."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from fairast_connectors.table import Table
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.analyses.recommend.results import Finalist, Recommendation
from fairast_scale.analyses.recommend.verdicts import Final, statistically_tied
from fairast_scale.schema.spec import Spec
from fairast_scale.training.eligibility import LeftOut
from fairast_scale.training.final import Tested
from fairast_scale.training.merit import CandidateScore, assess, rank
from fairast_scale.training.options import RecommendOptions
from fairast_scale.training.race import Race, frontier, run_race
from fairast_scale.training.samples import Failure
from fairast_scale.training.study import Study, run_study

DEGENERATE = "it is degenerate: it decides the same for everyone, or keeps under half of the baseline's lift"


def recommend_for(table: Table, spec: Spec, options: RecommendOptions) -> Recommendation:
    began = time.time()
    return run_study(table, spec, options, lambda study: _recommend(study, options, began))


def _recommend(study: Study, options: RecommendOptions, began: float) -> Recommendation:
    race = run_race(study, options, began)
    for algorithm in list(race.order):
        if (standing := race.standings.get(algorithm.card.code)) and standing.degenerate:
            _drop(race, algorithm, DEGENERATE)

    tested: dict[Algorithm, Finalist] = {}
    final = None
    # A finalist that fails makes room for the next candidate.
    while (untested := [each for each in _finalists(race, options) if each not in tested]) or final is None:
        final = Final(study, untested)
        for algorithm in untested:
            outcome, standing = final.outcomes[algorithm], race.standings.get(algorithm.card.code)
            if isinstance(outcome, Failure) or _merit(study, final, outcome).degenerate:
                _drop(race, algorithm, outcome.reason if isinstance(outcome, Failure) else DEGENERATE)
            else:
                tested[algorithm] = final.finalist(algorithm, standing.rank_score if standing else None)
    if len(study.eligible) <= 2:
        merits = [_merit(study, final, final.outcomes[each]) for each in race.order]
        race.order = [race.order[at] for at in rank(study, merits)]

    leaders = [tested[each] for each in race.order[: options.top]]
    if options.thesis:
        leaders.sort(key=lambda each: np.nan_to_num(each.distance, nan=np.inf))
    leaders[1:] = [
        replace(each, tied_with_first=statistically_tied(leaders[0], each, options.utility)) for each in leaders[1:]
    ]
    plain = [each for each in (*leaders, *tested.values()) if not (each.reads_protected or each.randomised)]
    standings = sorted(race.standings.values(), key=lambda each: (-each.round, -each.rank_score))
    return Recommendation(
        **final.shared_fields(),
        notes=(*study.notes, *race.notes),
        recommendations=tuple(leaders),
        best_blind=plain[0] if plain else None,
        failed=tuple(race.failed),
        race=tuple(standings),
        frontier=tuple(frontier(standings)),
    )


def _finalists(race: Race, options: RecommendOptions) -> list[Algorithm]:
    if len(race.order) <= 2 and not race.standings:
        return race.order
    plain = [] if options.thesis else [each for each in race.order if each.card.blind_and_certain]
    return list(dict.fromkeys([*race.order[: options.top], *plain[:1]]))


def _drop(race: Race, algorithm: Algorithm, reason: str) -> None:
    race.order.remove(algorithm)
    race.failed.append(LeftOut.of(algorithm.card, reason))


def _merit(study: Study, final: Final, tested: Tested | Failure) -> CandidateScore:
    """Assess a final fit on its training rows, since the test rows may not choose."""
    assert isinstance(tested, Tested) and tested.trial and final.baseline.trial
    return assess(study, tested.trial, final.baseline.trial)
