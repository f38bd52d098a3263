"""Each algorithm that we wrote against its peer, on one core, with the objective that both reach.

Usage: python -m benchmarks.algorithms [CODE[=ROWS]]... Rows come from Adult, or from ACS past Adult's size.
"""

import contextlib
import io
import os
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.harness import DATA, report, timed
from benchmarks.tables import TABLES
from fairast_scale import algorithms
from fairast_scale.algorithms.data import Rows
from fairast_scale.algorithms.inprocess.constrained_boosting import ConstrainedBoosting
from fairast_scale.algorithms.learners import score
from fairast_scale.algorithms.newton import logistic
from fairast_scale.algorithms.post.reject_option import search_grid
from fairast_scale.algorithms.pre import disparate_impact_remover as repairer
from fairast_scale.algorithms.pre.optimized_preprocessing import solve_mapping
from fairast_scale.algorithms.trees import join_trees, read_trees
from fairast_scale.stats.gaps import distance
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate
from tests.algorithms import peers
from tests.algorithms.planted import SIDES, dataset, problem_for

# Each returns our fit, the peer's fit, and how to get the objective (lower is better) from what each returns.


def roc(rows, problem):
    scores = problem.base.scores
    truth, predicted = dataset(rows), dataset(rows, scores)

    def theirs():
        fitted = peers.roc(Measure.SP).fit(truth, predicted)
        return fitted.classification_threshold, fitted.ROC_margin

    def error(point):
        selected = scores > point[0] + np.where(rows.group == 1, point[1], -point[1])
        return 1 - (selected[rows.y].mean() + (~selected[~rows.y]).mean()) / 2

    return lambda: search_grid(scores, rows, Measure.SP, 0.05), theirs, error, error


def pr(rows, problem):
    from aif360.algorithms.inprocessing import PrejudiceRemover

    data = dataset(rows)

    def their_loss(fitted):
        import pickle

        import aif360.algorithms.inprocessing as folder

        sys.path.append(os.path.join(os.path.dirname(folder.__file__), "kamfadm-2012ecmlpkdd"))
        with open(fitted.model_name, "rb") as file:
            coefs = pickle.load(file).coef_.reshape(2, -1)
        return peers.pr_loss(rows, coefs.ravel(), 1.0)

    return (
        lambda: algorithms.PrejudiceRemover().train(rows, problem),
        lambda: PrejudiceRemover().fit(data),
        lambda state: peers.pr_loss(rows, state["coefs"][:2].ravel(), 1.0),
        their_loss,
    )


def lfr(rows, problem):
    from aif360.algorithms.preprocessing import LFR

    data = dataset(rows)
    rows = replace(rows, x=data.features)  # AIF360 counts the group among the features.
    return (
        lambda: algorithms.FairRepresentations().train(rows, problem),
        lambda: LFR(**SIDES, seed=0).fit(data),
        lambda state: peers.lfr_loss(rows, np.append(state["chances"], state["prototypes"]), 5, (0.01, 1, 50)),
        lambda fitted: peers.lfr_loss(rows, fitted.learned_model, 5, (0.01, 1, 50)),
    )


def gfc(rows, problem):
    from aif360.algorithms.inprocessing import GerryFairClassifier
    from aif360.algorithms.inprocessing.gerryfair.auditor import Auditor

    data = dataset(rows)
    rows = replace(rows, x=data.features)

    def lagrangian(chance):
        return np.abs(chance - rows.y).mean() + 10 * max(Auditor(data, "FP").audit(chance)[1] - 0.01, 0)

    return (
        lambda: algorithms.GerryFair(gamma=0.01).solve(rows, replace(problem, measure=Measure.FPR)),
        lambda: GerryFairClassifier().fit(data),
        lambda rule: lagrangian(rule.chance(rows)),
        lambda fitted: lagrangian(fitted.predict(data, threshold=None).labels.ravel()),
    )


def op(rows, problem):
    columns = [np.digitize(each, np.unique(np.quantile(each, [0.25, 0.5, 0.75])), True) for each in rows.x.T[[0, 2, 8]]]
    bins = np.column_stack([rows.group, *columns, rows.y])

    def ours():
        counts = np.zeros(bins.max(axis=0) + 1)
        np.add.at(counts, tuple(bins.T), 1)
        return counts, *solve_mapping(counts, 0.05, 0.2)

    def variation(found):
        distance, gap = peers.op_outcome(*found)
        assert gap <= 0.05 + 1e-6
        return distance

    return ours, lambda: peers.op_optimum(bins, 0.05, 0.2), variation, float


def dir_(rows, problem):
    from aif360.algorithms.preprocessing import DisparateImpactRemover
    from scipy.stats import wasserstein_distance

    data = dataset(rows)

    def difference(x):
        return np.mean([wasserstein_distance(each[rows.group == 0], each[rows.group == 1]) for each in x.T])

    return (
        lambda: repairer.repair(repairer.fit_repair(rows, problem.layout, 1.0), rows),
        lambda: DisparateImpactRemover().fit_transform(data).features[:, :-1],
        difference,
        difference,
    )


def ad(rows, problem):
    import tensorflow.compat.v1 as tf
    from aif360.algorithms.inprocessing import AdversarialDebiasing
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    data = dataset(rows)
    rows, model = replace(rows, x=data.features), algorithms.AdversarialDebiasing(max_steps=10**9)

    seeds = range(3 if len(rows) < 10_000 else 1)  # Small fits vary with the seed by more than the two differ.

    def theirs(seed):
        with tf.Graph().as_default(), tf.Session() as session:
            fitted = AdversarialDebiasing(**SIDES, scope_name="ad", sess=session, seed=seed).fit(data)
            return fitted.predict(data).scores.ravel()

    def game(scores):
        """The label's loss, less 0.1 of the loss of an adversary that is fitted afresh."""
        clues = np.column_stack([scores, scores * rows.y, scores * ~rows.y])
        guess = LogisticRegression(C=1e4).fit(clues, rows.group).predict_proba(clues)
        return log_loss(rows.y, scores) - 0.1 * log_loss(rows.group, guess)

    def mean_game(runs):
        return np.mean([game(scores) for scores in runs])

    def ours():
        return [model.scores(model.train(rows, replace(problem, seed=seed)), rows) for seed in seeds]

    return ours, lambda: [theirs(seed) for seed in seeds], mean_game, mean_game


def fc(rows, problem):
    def loss(coef):
        return logistic(rows.x, rows.y, np.ones(len(rows)), coef)[0]

    return (
        lambda: algorithms.FairnessConstraints().train(rows, problem)["coef"],
        lambda: peers.fc_optimum(rows, 0),
        loss,
        loss,
    )


def cb(rows, problem):
    from fairlearn import reductions
    from lightgbm import LGBMClassifier

    training, test = rows.take(rows.folds(3) > 0), rows.take(rows.folds(3) == 0)
    goal, cost = Goal(Measure.SP, 0.05), training.y.mean()

    def ours():
        fresh = replace(training, x=training.x.copy())  # Nothing binned is left from the last repeat.
        return ConstrainedBoosting().solve(fresh, problem_for(fresh, goal.measure, goal, "boosting")).chance(test)

    def theirs():
        peer = reductions.ExponentiatedGradient(
            LGBMClassifier(verbosity=-1, n_jobs=1),
            reductions.DemographicParity(ratio_bound=1 - goal.tolerance),
            objective=reductions.ErrorRate(costs={"fp": cost, "fn": 1 - cost}),
        )
        peer.fit(training.x, training.y * 1, sensitive_features=training.group)
        return peer.predict(test.x, random_state=0)

    def loss(chance):
        """The balanced error on new rows, plus the gap's excess over the tolerance."""
        counts = test.counts(chance)[:2]
        excess = max(distance(counts, goal.measure) - goal.tolerance, 0)
        return 1 - rate(counts.sum(axis=0), "balanced_accuracy") + excess

    return ours, theirs, loss, loss


def trees(rows, problem):
    """Score a million rows with one default LightGBM model."""
    import lightgbm

    params = {"objective": "binary", "verbosity": -1, "num_threads": 1, "use_missing": False}
    booster = lightgbm.train(params, lightgbm.Dataset(rows.x, rows.y))
    drawn = rows.take(np.random.default_rng(0).integers(len(rows), size=1_000_000))
    model = join_trees(read_trees(booster.model_to_string()))

    def error(scores):
        return np.abs(scores - drawn.y).mean()

    return lambda: score(model, drawn.x), lambda: booster.predict(drawn.x, num_threads=1), error, error


PEER_NAMES = {"FC": "cvxpy", "CB": "Fairlearn's ExponentiatedGradient on LightGBM", "trees": "LightGBM"}
CONTESTS = {"ROC": roc, "PR": pr, "LFR": lfr, "GFC": gfc, "OP": op, "DIR": dir_, "AD": ad, "FC": fc}
CONTESTS |= {"CB": cb, "trees": trees}


def prepare(name):
    file, spec = TABLES[name]
    frame = (pd.read_csv(DATA / file, index_col=0) if file.endswith(".csv") else pd.read_parquet(DATA / file)).dropna()
    y, group = frame.pop(spec.label) == spec.favorable[0], frame.pop(spec.protected[0]) == 1
    for column, values in frame.items():
        if pd.api.types.is_numeric_dtype(values):
            frame[column] = (values - values.min()) / (values.max() - values.min())
        else:
            frame[column] = values.astype("category").cat.codes
    return frame.assign(g=group, y=y).astype(float).reset_index(drop=True)


def main(code, n_rows):
    frame = prepare("adult" if n_rows <= 30_162 else "acs").sample(n_rows, random_state=0)
    x = np.ascontiguousarray(frame.drop(columns=["g", "y"]))
    rows = Rows(x=x, group=frame.g.to_numpy(int), y=frame.y.to_numpy() > 0, n_groups=2)
    with contextlib.redirect_stdout(io.StringIO()), threadpool_limits(1):
        ours, theirs, our_objective, their_objective = CONTESTS[code](rows, problem_for(rows))
        (seconds, found), (peer_seconds, peer) = timed(ours, repeats=3), timed(theirs)
        objectives = our_objective(found), their_objective(peer)
    verdict = "as good or better" if objectives[0] <= objectives[1] + 1e-4 * (1 + abs(objectives[1])) else "WORSE"
    report(f"{code}, {n_rows:,} rows", seconds, PEER_NAMES.get(code, "AIF360"), peer_seconds)
    print(f"    objective {objectives[0]:.5g} against {objectives[1]:.5g}: {verdict}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
    for wanted in sys.argv[1:] or CONTESTS:
        name, _, size = wanted.partition("=")
        main(name, int(size or 3500))
