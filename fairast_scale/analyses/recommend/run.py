"""FairAST: shortlist, try the candidates on samples, and test the leaders on the whole table."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from fairast_connectors.table import Table
from fairast_scale.algorithms.registry import find_algorithm
from fairast_scale.analyses.recommend.choice import frontier, improves_on, statistically_tied
from fairast_scale.analyses.recommend.measure import Final
from fairast_scale.analyses.recommend.results import Finalist, Recommendation
from fairast_scale.schema.spec import Spec
from fairast_scale.training.candidates import Candidate, LeftOut, Trial
from fairast_scale.training.eligibility import undeployable
from fairast_scale.training.options import RecommendOptions
from fairast_scale.training.preparation import run_study
from fairast_scale.training.race import Race
from fairast_scale.training.samples import Entrant
from fairast_scale.training.search import with_alternatives
from fairast_scale.training.study import Study

DEGENERATE = "it is degenerate: it decides the same for everyone, or keeps under half of the baseline's lift"
REFERENCE = "TO"
"""A cut-off for each group is the most that reading the group can buy (Hardt, Price and Srebro 2016)."""


def recommend_for(table: Table, spec: Spec, options: RecommendOptions) -> Recommendation:
    began = time.time()
    result = run_study(table, spec, options, lambda study: _recommend(study, began))
    if options.save is not None and result.recommendations and not result.keep_incumbent:
        result.model.save(options.save)
    return result


def _recommend(study: Study, began: float) -> Recommendation:
    options = study.options
    assert isinstance(options, RecommendOptions)
    searching = options.using is not None and not options.algorithm and not options.technique
    study, drivers = with_alternatives(study) if searching else (study, [])
    race = Race(study, options, began)
    race.run()
    reference = _reference(study)
    tests = _Tests(race, reference)
    goal, today = study.config.goal, tests.final.incumbent

    ranked = tests.ranked()
    leaders = [each for each in ranked if today is None or improves_on(today, each, goal.tolerance)]
    leaders[1:] = [
        replace(each, tied_with_first=statistically_tied(leaders[0], each, goal.utility)) for each in leaders[1:]
    ]
    keep = today is not None and bool(ranked) and not leaders
    recommended, others = {each.algorithm for each in leaders}, tests.in_order()
    plain = [each for each in (*leaders, *others) if not (each.reads_protected or each.randomised)]
    strengths = next(filter(None, (tests.strengths[each.algorithm] for each in (*ranked, *others))), [])
    shared = tests.final.shared_fields()
    shared["notes"] += tuple(race.notes)
    shared["skipped"] += tuple(race.skipped)
    return Recommendation(
        **shared,
        keep_incumbent=keep,
        recommendations=(today,) if today and keep else tuple(leaders),
        also_tested=tuple(each for each in others if each.algorithm not in recommended),
        best_blind=plain[0] if plain else None,
        reference=tests.tested.get(reference) if reference else None,
        frontier=tuple(frontier([shared["baseline"], *others, *strengths], always=leaders[:1])),
        drivers=tuple(drivers),
        failed=tuple(race.failed),
        race=tuple(sorted(race.standings.values(), key=lambda each: (each.round, each.rank_score), reverse=True)),
    )


def _reference(study: Study) -> Entrant | None:
    """Return the model that shows what the default costs, if that is what keeps it out."""
    algorithm, options = find_algorithm(REFERENCE), study.options
    aim = algorithm.card.aim_for(options.measure)
    kept_out = undeployable(algorithm.card, options) and not options.algorithm
    return study.entrant(algorithm) if kept_out and aim and aim.gap is options.measure.gap else None


class _Tests:
    """Tests the finalists. One that fails makes room for the next candidate."""

    def __init__(self, race: Race, reference: Entrant | None) -> None:
        self.race, self.study = race, race.study
        self.tested: dict[Entrant, Finalist] = {}
        self.strengths: dict[str, list[Finalist]] = {}
        self._on_training_rows: dict[Entrant, Candidate] = {}
        for entrant in race.order:
            if (
                entrant in race.standings
                and race.standings[entrant].degenerate
                and not (entrant.always_tested or entrant.favourite)
            ):
                race.drop(entrant, DEGENERATE)
        self._test([*self._untested(), *filter(None, [reference])])
        while untested := self._untested():
            self._test(untested)

    def ranked(self) -> list[Finalist]:
        """Return the finalists in their last order. A favourite takes a place if it now has the better claim."""
        race, protocol = self.race, self.study.config.protocol
        finalists, unraced = race.finalists(), len(race.order) <= 2 and not race.standings
        running = {each.card.code: each for each in race.order if each in finalists or each.favourite or unraced}
        figures = [
            protocol.last_word(
                race.standings.get(each, fitted := self._on_training_rows[each]), fitted, self.tested[each]
            )
            for each in running.values()
        ]
        ranked = [running[each.algorithm] for each in self.study.rank(figures) if not each.degenerate]
        # Favourites have held-out figures for all the training rows, which tell them apart better than a sample.
        favourites = iter(self.study.rank([self._on_training_rows[each] for each in ranked if each.favourite]))
        ranked = [running[next(favourites).algorithm] if each.favourite else each for each in ranked]
        return [self.tested[each] for each in ranked[: race.options.top or (None if unraced else len(finalists))]]

    def in_order(self) -> list[Finalist]:
        return [self.tested[each] for each in self.race.order if each in self.tested]

    def _untested(self) -> list[Entrant]:
        race, for_deployment = self.race, self.study.config.protocol.for_deployment
        unraced = race.order if len(race.order) <= 2 and not race.standings else []
        always = [each for each in race.order if each.always_tested or each.favourite]
        plain = [each for each in race.order if each.card.blind_and_certain and for_deployment]
        wanted = dict.fromkeys([*race.finalists(), *unraced, *always, *plain[:1]])
        return [each for each in wanted if each not in self.tested]

    def _test(self, entrants: Sequence[Entrant]) -> None:
        self.final = final = Final(self.study, entrants, frontier=True)
        for entrant in entrants:
            if isinstance(outcome := final.outcomes[entrant], LeftOut):
                self.race.drop(entrant, outcome.reason)
            elif self._assess(entrant, outcome).degenerate and not entrant.always_tested:
                self.race.drop(entrant, DEGENERATE)
            else:
                standing = self.race.standings.get(entrant, self._on_training_rows[entrant])
                finalist = final.finalist(entrant)
                self.tested[entrant] = replace(finalist, round=standing.round, rank_score=standing.rank_score)
                self.strengths[entrant.card.code] = [final.finalist(entrant, each) for each in outcome.frontier]

    def _assess(self, entrant: Entrant, trial: Trial) -> Candidate:
        """The test rows may not choose, so a final fit is assessed on the rows that it was tuned on."""
        own, baseline = ([Trial(each.tuning, each.tuning)] for each in (trial, self.final.baseline))
        self._on_training_rows[entrant] = self.study.assess(entrant, own, baseline, self.study.config.goal)
        return self._on_training_rows[entrant]
