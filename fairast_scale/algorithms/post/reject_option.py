"""Near the threshold, decide for the unprivileged and against the privileged."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import PostProcessor
from fairast_scale.algorithms.data import Rows, State
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.algorithms.thresholds import SortedScores, quantile_thresholds
from fairast_scale.arrays import Codes, Floats
from fairast_scale.stats.gaps import views
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate


def search_grid(scores: Floats, rows: Rows, aim: Measure, bound: float) -> tuple[float, float]:
    """Return the threshold and margin with the best balanced accuracy whose signed gap is within the bound.

    The grid is AIF360's. If no point meets the bound, the closest is taken.
    """
    thresholds = np.linspace(0.01, 0.99, 100)
    margins = np.linspace(0, np.where(thresholds <= 0.5, thresholds, 1 - thresholds), 50, axis=1).ravel()
    thresholds = thresholds.repeat(50)
    counts = SortedScores(rows, scores).counts(
        np.column_stack([thresholds - margins, thresholds + margins, thresholds])
    )
    # For EO, the first view is the average odds difference, in which gaps of opposite sign cancel.
    gaps = np.nan_to_num(np.abs(np.diff(views(counts[:, :2], aim)[:, 0]))[:, 0], nan=np.inf)
    accuracy = np.where(gaps <= max(bound, gaps.min()), rate(counts.sum(axis=1), "balanced_accuracy"), -1)
    return float(thresholds[accuracy.argmax()]), float(margins[accuracy.argmax()])


@dataclass(kw_only=True, eq=False)
class RejectOption(PostProcessor):
    card = Card(
        code="ROC",
        name="Reject option classification",
        stage="post",
        optimises=(Measure.SP, Measure.EO, Measure.TPR),
        reads_protected_at_decision=True,
        max_groups=2,
        citation="Kamiran, Karim and Zhang 2012",
    )

    bound: float = 0.05

    def adjust(self, scores: Floats, rows: Rows, problem: Problem) -> State:
        threshold, margin = search_grid(scores, rows, problem.aim, self.bound)
        return {"thresholds": np.array([threshold - margin, threshold + margin, threshold])}

    def adjust_to_goal(self, scores: Floats, rows: Rows, problem: TunedProblem) -> State:
        # The band's two ends, on a grid that follows the scores wherever they lie.
        grid = quantile_thresholds(scores, 200)
        low, high = np.triu_indices(len(grid))
        bands = grid[np.column_stack([low, high, (low + high) // 2])]
        return {"thresholds": bands[problem.choose(SortedScores(rows, scores).counts(bands))]}

    @classmethod
    def decide(cls, state: State, scores: Floats, group: Codes) -> Floats:
        return np.asarray(scores > state["thresholds"][group], np.float64)
