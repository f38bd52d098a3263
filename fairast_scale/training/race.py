"""Try the candidates on samples of the training rows, and rank them. The test rows play no part."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fairast_connectors.runtime.tasks import compute, task
from fairast_scale.training.candidates import Candidate, LeftOut, Trial
from fairast_scale.training.fitting import encode, fit_all
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.options import RecommendOptions
from fairast_scale.training.samples import Entrant
from fairast_scale.training.splits import Split, stratified_order
from fairast_scale.training.study import Study

SPARE_SURVIVORS = 3
_ROWS_OF_RAREST_LABEL, _ROWS_A_GROUP, _SAMPLE_CELLS = 300, 100, 6_000_000


class Race:
    def __init__(self, study: Study, options: RecommendOptions, began: float) -> None:
        self.study, self.options = study, options
        self.deadline = None if options.time_budget is None else began + options.time_budget
        self.order = sorted(study.entrants, key=lambda each: each.card.cost)
        """Best first. Failed candidates are not among them."""
        self.standings: dict[Entrant, Candidate] = {}
        """Means over the runs of each one's last round."""
        self.failed: list[LeftOut] = []
        self.notes: list[str] = []

    def run(self) -> None:
        study, runners, n_runs = self.study, list(self.study.entrants), self.options.sample_runs
        # A rare label or many groups need more rows before a sample says anything; a wide table affords fewer.
        least = max(_ROWS_OF_RAREST_LABEL / study.inspection.rarest_label, _ROWS_A_GROUP * len(study.config.pooling))
        rounds = study.config.protocol.rounds(study.inspection.rows, least, _SAMPLE_CELLS / study.data.width)
        for number, sizes in enumerate(rounds if len(runners) > 2 else (), start=1):
            runs = range((number - 1) * n_runs, number * n_runs)
            if not self._enter(number, self._try(runners, sizes, runs, f"Trying candidates, round {number}")):
                break
            runners = self._survivors(number)

    def drop(self, entrant: Entrant, reason: str) -> None:
        self.order = [each for each in self.order if each is not entrant]
        self.failed.append(LeftOut.of(entrant.card, reason))

    def _try(
        self, runners: Sequence[Entrant], sizes: tuple[int, int], runs: range, label: str
    ) -> dict[Entrant, list[Trial | LeftOut]]:
        entrants, seed = [self.study.baseline, *runners], self.options.seed
        drawn = {run: task(_draw, self.study.data.split, *sizes, seed, run) for run in runs}
        samples = [encode(rows, entrants, seed + run) for run, rows in drawn.items()]
        fits = fit_all(samples, entrants, self.options.time_limit, self.deadline)
        outcomes = compute([fit for run in fits for fit in run], label)
        return {entrant: outcomes[at :: len(entrants)] for at, entrant in enumerate(entrants)}

    def _enter(self, number: int, outcomes: Mapping[Entrant, Sequence[Trial | LeftOut]]) -> bool:
        """Enter a round's results. Return whether it was run to its end."""
        trials, cut = {}, []
        for entrant, results in outcomes.items():
            faults = [each for each in results if isinstance(each, LeftOut)]
            if fault := next((each for each in faults if not each.out_of_time), None):
                self.drop(entrant, fault.reason)
            elif faults:
                cut.append(entrant.card.code)
            else:
                trials[entrant] = [each for each in results if isinstance(each, Trial)]
        if cut:
            effect = "the ranking is the first round's" if number > 1 else "they rank last, quickest first"
            self.notes.append(
                f"The time budget ran out in round {number} before {', '.join(cut)} had finished, so {effect}."
            )
        if self.study.baseline in trials and not (cut and number > 1):
            self._rank(number, trials)
        return not cut and self.study.baseline in trials

    def _rank(self, number: int, trials: Mapping[Entrant, Sequence[Trial]]) -> None:
        study, baseline = self.study, trials[self.study.baseline]
        runners = {each.card.code: each for each in self.order if each in trials}
        scores: Counter[str] = Counter()
        for runs in study.config.protocol.ballots(len(baseline)):
            ballot = [study.assess(each.card, trials[each][runs], baseline[runs]) for each in runners.values()]
            scores.update({each.algorithm: len(study.entrants) - at for at, each in enumerate(study.rank(ballot))})
        for entrant, its_trials in trials.items():
            mean = study.assess(entrant.card, its_trials, baseline)
            self.standings[entrant] = replace(mean, round=number, rank_score=scores[mean.algorithm])
        ranked = study.rank([self.standings[each] for each in runners.values()])
        ranked.sort(key=lambda each: (each.degenerate, -scores[each.algorithm]))
        self.order = [
            *(runners[each.algorithm] for each in ranked),
            *(each for each in self.order if each not in trials),
        ]

    def _survivors(self, number: int) -> list[Entrant]:
        """Keep the leaders, those that more rows may yet favour, and the best that is blind and draws no lots."""
        leaders, others = self.order[: self.options.top], self.order[self.options.top :]
        rest = {each.card.code: each for each in others if self.standings[each].round == number}
        doubted = [self.standings[each] for each in rest.values()]
        hopefuls = self.study.rank([replace(each, expected_distance=each.distance - each.error) for each in doubted])
        plain = [each for each in self.order if each.card.blind_and_certain]
        return list(
            dict.fromkeys([*leaders, *(rest[each.algorithm] for each in hopefuls[:SPARE_SURVIVORS]), *plain[:1]])
        )


def _draw(split: Split, training: int, scoring: int, seed: int, run: int) -> tuple[LabelledRows, LabelledRows]:
    order = stratified_order(split.pool, seed, run)
    return split.pool.take(order[:training]), split.pool.take(order[training:][:scoring])


def frontier(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates that no other beats on both distance and utility, nearest the optimum first."""
    best, kept = -np.inf, []
    defined = [each for each in candidates if not np.isnan(each.distance) and not each.degenerate]
    for candidate in sorted(defined, key=lambda each: (each.distance, -each.utility)):
        if candidate.utility > best:
            best = candidate.utility
            kept.append(candidate)
    return kept
