"""Constrained boosting on synthetic tables, judged by Fairlearn's metrics on rows that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from fairast_scale.algorithms.contract import Baseline
from fairast_scale.algorithms.data import Rows
from fairast_scale.algorithms.inprocess.constrained_boosting import ConstrainedBoosting
from fairast_scale.algorithms.learners import raw_score
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from tests.algorithms.planted import planted, problem_for


def solve(rows, measure="SP", tolerance=0.05, approval_rate=None, **settings):
    """Return constrained boosting's rule and the base model's."""
    goal = Goal(Measure(measure), tolerance, approval_rate=approval_rate)
    problem = problem_for(rows, goal.measure, goal, **settings)
    return ConstrainedBoosting().solve(rows, problem), Baseline().solve(rows, problem)


def gap(rows, rule, measure="SP"):
    frame = pd.DataFrame({"group": rows.group, "y": rows.y, "selected": rule.chance(rows)})
    if measure == "SP":
        rates = frame.groupby("group").selected.mean()
        return 1 - rates.min() / rates.max()
    rates = frame.groupby(["group", "y"]).selected.mean().unstack().to_numpy()
    fpr, tpr = np.abs(rates[:, None] - rates).T
    return {"TPR": tpr, "FPR": fpr, "EO": (tpr + fpr) / 2}[measure].max()


def unequal(n, seed, n_groups):
    """Whatever their label, the lower groups have less of a feature that the label depends on."""
    rows = planted(n, seed, n_groups)
    y = rows.x[:, :3].sum(axis=1) + 1.5 * np.random.default_rng([seed, 1]).logistic(size=n) > 0
    return replace(rows, y=y)


@pytest.mark.parametrize("n_groups", [2, 4])
@pytest.mark.parametrize("measure", ["SP", "EO", "TPR", "FPR"])
def test_the_worst_pair_comes_near_the_tolerance_on_new_rows(measure, n_groups):
    unseen = unequal(60_000, 1, n_groups)
    rule, base = solve(unequal(16_000, 0, n_groups), measure, learner="boosting" if n_groups == 2 else "logistic")
    assert gap(unseen, rule, measure) < 0.09 < 0.15 < gap(unseen, base, measure)
    assert balanced_accuracy_score(unseen.y, rule.chance(unseen)) > 0.6


def test_it_reaches_the_optimum_of_the_linear_program_over_all_blind_rules():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 12, (30_000, 2))
    group = (rng.random(len(x)) < (x[:, 1] + 1) / 13).astype(int)
    y = (x[:, 0] - 5.5) / 2 + (x[:, 1] - 5.5) / 4 + rng.logistic(size=len(x)) > 0
    rows, cell = Rows(x=x * 1.0, group=group, y=y, n_groups=2), x @ [12, 1]
    rule, _ = solve(rows, learner="boosting")

    def shares(among):
        return np.bincount(cell[among], minlength=144) / among.sum()

    bound = (1 - gap(rows, rule)) * shares(group == 1) - shares(group == 0)
    best = 0.5 - linprog(shares(~y) - shares(y), [bound], [0], bounds=(0, 1)).fun / 2
    assert gap(rows, rule) < 0.05
    assert best - 0.005 < balanced_accuracy_score(y, rule.chance(rows)) <= best + 1e-9


def test_the_frontier_trades_utility_for_the_gap_and_its_counts_hold_on_new_rows():
    unseen = planted(60_000, 1)
    rule, base = solve(planted(12_000), tolerance=0.1)
    rules = [base, *rule.frontier[:-1], rule, rule.frontier[-1]]
    assert len(rules) == 6
    assert (np.diff([gap(unseen, each) for each in rules]) < 0).all()
    assert (np.diff([balanced_accuracy_score(unseen.y, each.chance(unseen)) for each in rules]) < 0).all()
    for each in rules:
        assert_allclose(each.held_out / 12_000, unseen.counts(each.chance(unseen)) / 60_000, atol=0.012)


def test_only_people_whose_decision_changes_get_a_new_score():
    rows = planted(4000)
    rule, base = solve(rows, learner="boosting")
    (scores, selected), before = rule.decide(rows), base.scores(rows)
    cutoff = rule.state["cutoff"]
    same = ((before > cutoff) == selected) & (np.abs(before - cutoff) > 0.05)
    assert 0.7 < same.mean() < 0.95
    assert_allclose(scores[same], before[same])
    assert_array_equal(selected, raw_score(rule.state["model"], rows.x) > np.log(cutoff / (1 - cutoff)))


@pytest.mark.parametrize("direction", [1, -1])
def test_it_corrects_an_existing_score_at_its_approval_rate(direction):
    def scored(rows):
        existing = 650 + direction * 40 * (rows.x @ [1, 1.5, 0.5, 0])
        return replace(rows, x=np.column_stack([rows.x, existing]))

    unseen = scored(planted(40_000, 1))
    rule, base = solve(scored(planted(12_000)), tolerance=0.2, approval_rate=0.6, score=4)
    auc = roc_auc_score(unseen.y, direction * unseen.x[:, 4])
    assert_allclose(roc_auc_score(unseen.y, base.scores(unseen)), auc)
    assert gap(unseen, rule) < 0.21 < 0.35 < gap(unseen, base)
    assert abs(rule.chance(unseen).mean() - 0.6) < 0.015
    assert roc_auc_score(unseen.y, rule.scores(unseen)) > auc - 0.03


def test_a_gap_that_is_only_noise_seldom_costs_utility():
    """The groups are alike, but one is too small to show a gap of 0.02. Now and then, chance looks like a gap."""
    unseen, losses = planted(20_000, 99), []
    for seed in range(10):
        rows = replace(planted(2000, seed), group=(np.arange(2000) % 20 > 0).astype(int))
        rule, base = (balanced_accuracy_score(unseen.y, each.chance(unseen)) for each in solve(rows, "EO", 0.02))
        losses.append(base - rule)
    assert (np.array(losses) > 0.005).sum() <= 1


def test_where_no_blind_rule_can_meet_the_tolerance_the_closest_is_still_useful():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 4000)
    y = rng.random(4000) < 0.2 + 0.6 * group
    rows = Rows(x=group[:, None] * 1.0, group=group, y=y, n_groups=2)
    assert_array_equal(solve(rows)[0].chance(rows), group)


def test_the_approval_rate_holds_where_many_people_have_the_same_features():
    rows = planted(6000)
    rows = replace(rows, x=rows.x[:, :3].round())
    rule, _ = solve(rows, approval_rate=0.4, learner="boosting")
    assert abs(rule.chance(rows).mean() - 0.4) < 0.02
    assert gap(rows, rule) < 0.08
