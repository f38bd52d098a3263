"""FairAST: shortlist, try the candidates on samples, and test the leaders on the whole table."""

from __future__ import annotations

import time
from dataclasses import replace

from fairast_connectors.table import Table
from fairast_scale.analyses.recommend.measure import Final, statistically_tied
from fairast_scale.analyses.recommend.results import Finalist, Recommendation
from fairast_scale.schema.spec import Spec
from fairast_scale.training.candidates import Candidate, LeftOut
from fairast_scale.training.options import RecommendOptions
from fairast_scale.training.race import Race, frontier
from fairast_scale.training.samples import Entrant
from fairast_scale.training.study import Study, run_study

DEGENERATE = "it is degenerate: it decides the same for everyone, or keeps under half of the baseline's lift"


def recommend_for(table: Table, spec: Spec, options: RecommendOptions) -> Recommendation:
    began = time.time()
    return run_study(table, spec, options, lambda study: _recommend(study, options, began))


def _recommend(study: Study, options: RecommendOptions, began: float) -> Recommendation:
    race = Race(study, options, began)
    race.run()
    for entrant in race.order:
        if entrant in race.standings and race.standings[entrant].degenerate:
            race.drop(entrant, DEGENERATE)
    final, tested = _test_finalists(race)

    leaders = study.config.protocol.after_test(study.config.goal, [tested[each] for each in race.order[: options.top]])
    leaders[1:] = [
        replace(each, tied_with_first=statistically_tied(leaders[0], each, options.utility)) for each in leaders[1:]
    ]
    plain = [each for each in (*leaders, *tested.values()) if not (each.reads_protected or each.randomised)]
    standings = sorted(race.standings.values(), key=lambda each: (each.round, each.rank_score), reverse=True)
    shared = final.shared_fields()
    return Recommendation(
        **{**shared, "notes": (*shared["notes"], *race.notes)},
        recommendations=tuple(leaders),
        best_blind=plain[0] if plain else None,
        failed=tuple(race.failed),
        race=tuple(standings),
        frontier=tuple(frontier(standings)),
    )


def _test_finalists(race: Race) -> tuple[Final, dict[Entrant, Finalist]]:
    """Test the leaders. One that fails makes room for the next candidate."""
    study, final = race.study, None
    tested: dict[Entrant, Finalist] = {}
    fitted: dict[Entrant, Candidate] = {}
    while (untested := [each for each in _finalists(race) if each not in tested]) or final is None:
        final = Final(study, untested)
        for entrant in untested:
            if isinstance(outcome := final.outcomes[entrant], LeftOut):
                race.drop(entrant, outcome.reason)
                continue
            # The test rows may not choose, so the final fit is assessed on its training rows.
            trials = ([replace(each, scoring=each.training)] for each in (outcome, final.baseline))
            fitted[entrant] = study.assess(entrant.card, *trials)
            if fitted[entrant].degenerate:
                race.drop(entrant, DEGENERATE)
            else:
                standing = race.standings.get(entrant, fitted[entrant])
                tested[entrant] = replace(final.finalist(entrant), round=standing.round, rank_score=standing.rank_score)
    if len(study.entrants) <= 2:
        ranked = study.rank([fitted[each] for each in race.order])
        race.order.sort(key=lambda each: ranked.index(fitted[each]))
    return final, tested


def _finalists(race: Race) -> list[Entrant]:
    if len(race.order) <= 2 and not race.standings:
        return race.order
    plain = [each for each in race.order if each.card.blind_and_certain and race.study.config.protocol.for_deployment]
    return list(dict.fromkeys([*race.order[: race.options.top], *plain[:1]]))
