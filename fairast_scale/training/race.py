"""Try the candidates on samples of the training rows, and rank them. The test rows play no part."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from fairast_connectors.runtime.tasks import compute, task
from fairast_scale.training.candidates import Candidate, LeftOut, Trial
from fairast_scale.training.fitting import encode, fit_all
from fairast_scale.training.forecast import SampleGoal, level_utilities
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.options import RecommendOptions
from fairast_scale.training.samples import Entrant
from fairast_scale.training.splits import Split, stratified_order
from fairast_scale.training.study import Study

FINALISTS = 3
_ROOM = 1 / 3

_ROWS_OF_RAREST_LABEL, _ROWS_OF_SMALLEST_GROUP = 300, 50
_SAMPLE_CELLS, _MOST_NEEDED_ROWS = 2_000_000, 40_000

_HELD_BACK = "it is slow, and a quicker algorithm leaves it little to gain (--algorithm admits it)"
_NO_SAMPLE = "the label is too rare for a sample to tell the algorithms apart (--algorithm admits it)"


class Race:
    def __init__(self, study: Study, options: RecommendOptions, began: float) -> None:
        self.study, self.options, self.protocol = study, options, study.config.protocol
        self.deadline = None if options.time_budget is None else began + options.time_budget
        self.order = sorted(study.entrants, key=lambda each: (not each.favourite, each.card.cost))
        """Best first. Failed and skipped candidates are not among them."""
        self.contenders = list(self.order)
        """Those that could still come first."""
        self.standings: dict[Entrant, Candidate] = {}
        """Means over the runs of each one's last round."""
        self.failed: list[LeftOut] = []
        self.skipped: list[LeftOut] = []
        self.notes: list[str] = []

    def run(self) -> None:
        study, summary = self.study, self.study.summary
        for_label = _ROWS_OF_RAREST_LABEL * summary.rows_used / summary.counts.sum(axis=0).min()
        if for_label > _MOST_NEEDED_ROWS and self.order[0].favourite and not self.options.top:
            self._skip(
                [each for each in self.order if not (each.favourite or each.named or each.always_tested)], _NO_SAMPLE
            )
        if len(self.order) <= 2:
            return
        pooling = study.config.pooling
        smallest = pooling.compared(pooling.merge(summary.counts[..., None].astype(float))).sum(axis=(1, 2)).min()
        least = min(max(for_label, _ROWS_OF_SMALLEST_GROUP * summary.rows_used / smallest), _MOST_NEEDED_ROWS)
        rounds = self.protocol.rounds(study.inspection.rows, least, _SAMPLE_CELLS / study.data.width)
        for number, sizes in enumerate(rounds, start=1):
            if (number > 1 and len(self.contenders) < 2) or not self._run_round(number, sizes):
                return

    def finalists(self) -> list[Entrant]:
        """Return those to recommend, best first: the contenders, and as many more as the user or the protocol wants."""
        least = self.options.top or (FINALISTS if self.options.algorithm else self.protocol.least_finalists)
        kept = [each for at, each in enumerate(self.order) if at < least or each in self.contenders or each.named]
        return kept[: self.options.top or FINALISTS]

    def drop(self, entrant: Entrant, reason: str) -> None:
        self.order = [each for each in self.order if each is not entrant]
        self.failed.append(LeftOut.of(entrant.card, reason))

    def _skip(self, entrants: Sequence[Entrant], reason: str) -> None:
        self.order = [each for each in self.order if each not in entrants]
        self.skipped += [LeftOut.of(each.card, reason) for each in entrants]

    def _run_round(self, number: int, sizes: tuple[int, int]) -> bool:
        """Run samples until one candidate is clearly ahead, or the runs are spent. Return whether there was time."""
        goal = SampleGoal(**asdict(self.study.config.goal), scale=self.study.inspection.rows / sizes[0])
        runs = range((number - 1) * self.options.sample_runs, number * self.options.sample_runs)
        trials: dict[Entrant, list[Trial]] = defaultdict(list)
        waiting = [each for each in self.order if number == 1 and self._held_back(each)]
        waiting = waiting if len(waiting) < len(self.order) else []
        for start in range(0, len(runs), self.protocol.runs_at_once):
            some = runs[start : start + self.protocol.runs_at_once]
            alive = [
                each for each in self.order if each in (*self.contenders, *self.finalists()) and each not in waiting
            ]
            if not self._try([self.study.baseline, *alive], goal, sizes, some, number, trials):
                return False
            if waiting and not self._leaves_no_room():
                if not self._try(waiting, goal, sizes, some, number, trials):
                    return False
            else:
                self._skip(waiting, _HELD_BACK)
            waiting = []
            if len(self.contenders) < 2:
                break
        return True

    def _held_back(self, entrant: Entrant) -> bool:
        chosen = entrant.named or entrant.favourite or self.options.technique
        return not chosen and self.protocol.held_back(entrant.card, self.study.config.goal.measure)

    def _leaves_no_room(self) -> bool:
        """Whether a quick candidate comes near the tolerance, and keeps most of the baseline's lift over chance."""
        tolerance, baseline = self.study.config.goal.tolerance, self.standings[self.study.baseline]
        least = baseline.utility - _ROOM * abs(baseline.utility - 0.5)
        return any(
            each.expected_distance <= 2 * tolerance + each.final_error and each.utility >= least and not each.degenerate
            for each in (self.standings[entrant] for entrant in self.order if entrant in self.standings)
        )

    def _try(
        self,
        entrants: Sequence[Entrant],
        goal: SampleGoal,
        sizes: tuple[int, int],
        runs: range,
        number: int,
        trials: dict[Entrant, list[Trial]],
    ) -> bool:
        """Add some sample runs to ``trials``, and rank anew. Return whether all had time to finish."""
        configs = {each.config: replace(each.config, goal=goal) for each in entrants}
        on_sample, seed = [replace(each, config=configs[each.config]) for each in entrants], self.options.seed
        samples = [encode(task(_draw, self.study.data.split, *sizes, seed, run), on_sample, seed + run) for run in runs]
        fits = fit_all(samples, on_sample, self.options.time_limit, self.deadline)
        outcomes, cut = compute([fit for run in fits for fit in run], f"Trying candidates, round {number}"), []
        first = not self.standings
        for at, entrant in enumerate(entrants):
            faults = [each for each in outcomes[at :: len(entrants)] if isinstance(each, LeftOut)]
            if fault := next((each for each in faults if not each.out_of_time), None):
                self.drop(entrant, fault.reason)
            elif faults:
                cut.append(entrant.card.code)
            else:
                trials[entrant] += outcomes[at :: len(entrants)]
        if cut:
            effect = "they rank last, quickest first" if first else "the ranking is that of the runs before"
            self.notes.append(
                f"The time budget ran out in round {number} before {', '.join(cut)} had finished, so {effect}."
            )
        if self.study.baseline in trials and (first or not cut):
            self._rank(number, goal, trials)
        return not cut and self.study.baseline in trials

    def _rank(self, number: int, goal: SampleGoal, trials: Mapping[Entrant, Sequence[Trial]]) -> None:
        """Order those that have taken part in every run so far. The others keep their places behind them."""
        study, baseline = self.study, trials[self.study.baseline]
        runners = {each.card.code: each for each in self.order if len(trials.get(each, ())) == len(baseline)}

        def assess(runs: slice) -> list[Candidate]:
            means = [
                study.assess(each, trials[each][runs], baseline[runs], goal)
                for each in (study.baseline, *runners.values())
            ]
            favourites = [each.card.code for each in runners.values() if each.favourite]
            return level_utilities(means, favourites, goal.scale)

        scores: Counter[str] = Counter()
        for runs in self.protocol.ballots(len(baseline)):
            ballot = study.rank(assess(runs)[1:])
            scores.update({each.algorithm: len(study.entrants) - at for at, each in enumerate(ballot)})
        for entrant, mean in zip((study.baseline, *runners.values()), assess(slice(None)), strict=True):
            self.standings[entrant] = replace(mean, round=number, rank_score=scores[mean.algorithm])
        ranked = study.rank([self.standings[each] for each in runners.values()])
        ranked.sort(key=lambda each: (each.degenerate, -scores[each.algorithm]))
        leading = [runners[each.algorithm] for each in ranked]
        self.order = [*leading, *(each for each in self.order if each not in leading)]
        if ranked:
            self.contenders = [runners[each.algorithm] for each in self.protocol.contenders(goal, ranked)]


def _draw(split: Split, training: int, scoring: int, seed: int, run: int) -> tuple[LabelledRows, LabelledRows]:
    order = stratified_order(split.pool, seed, run)
    return split.pool.take(order[:training]), split.pool.take(order[training:][:scoring])
