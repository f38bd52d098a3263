"""Small synthetic arrays with a planted bias, and the forms in which the oracles take them."""

from functools import partial

import numpy as np
import pandas as pd

from fairast_scale.algorithms.data import Layout, Rows
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.stats.measures import Measure

SIDES = {"unprivileged_groups": [{"g": 0}], "privileged_groups": [{"g": 1}]}


def planted(n=3000, seed=0, n_groups=2):
    """Group 0 has lower features and a lower base rate; the third feature stands in for the group."""
    rng = np.random.default_rng(seed)
    group = rng.integers(0, n_groups, n)
    favored = group / (n_groups - 1)
    x = rng.normal(size=(n, 4)) + np.outer(favored - 0.5, [0.7, 0, 2, 0])
    y = x[:, 0] + 1.5 * x[:, 1] + 1.6 * (favored - 0.5) + rng.logistic(size=n) * 0.7 > 0
    return Rows(x=x, group=group, y=y, n_groups=n_groups)


def problem_for(rows, measure=Measure.SP, goal=None, learner="logistic", score=None):
    width = rows.x.shape[1]
    kind = Problem if goal is None else partial(TunedProblem, goal=goal)
    return kind(
        layout=Layout(np.arange(width), np.ones(width, bool), np.zeros(width, bool), score),
        sides=(np.arange(rows.n_groups) >= rows.n_groups / 2).astype(int),
        judged=np.ones(rows.n_groups, bool),
        learner=Learner(learner),
        measure=measure,
        aim=measure,
    ).with_base(rows)


def dataset(rows, scores=None):
    """The rows for AIF360; with scores, as a classifier's predictions."""
    from aif360.datasets import BinaryLabelDataset

    frame = pd.DataFrame(rows.x).rename(columns=str).assign(g=rows.group, y=rows.y if scores is None else scores > 0.5)
    data = BinaryLabelDataset(df=frame.astype(float), label_names=["y"], protected_attribute_names=["g"])
    if scores is not None:
        data.scores = scores[:, None].copy()
    return data
