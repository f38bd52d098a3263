"""The pick of `recommend` against peers on LightGBM, with the same features, splits and tolerance, over five seeds.

The default pick meets the blind peers: Fairlearn's ExponentiatedGradient, and OxonFair with inferred groups. The pick
with --no-blind --random meets Fairlearn's ThresholdOptimizer. Every side maximises balanced accuracy. Each run is
kept in the scratch folder, under a digest of its split; delete `rivals/ours` after a change to the product.

With --favourites, CB and our TO stand for the two picks, which spares the race.

Usage: python -m benchmarks.rivals [--favourites] [TABLE]...
"""

import hashlib
import json
import sys
import warnings
from functools import partial

import numpy as np
import pyarrow as pa
from fairlearn import postprocessing, reductions
from lightgbm import LGBMClassifier
from oxonfair import DataDict, FairPredictor, group_metrics
from pyarrow import parquet

import fairast_scale as fs
from benchmarks.harness import DATA, SCRATCH
from benchmarks.tables import TABLES, encoded_split
from fairast_scale.algorithms.contract import Baseline
from fairast_scale.algorithms.learners import score
from fairast_scale.algorithms.registry import by_name
from fairast_scale.stats.gaps import distance, noise
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate

SEEDS, SYNTHETIC_ROWS = range(5), 8_000
SAMPLED_ROWS = {"hmda": 40_000, "hmda-ethnicity": 40_000, "acs": 20_000}
"""The peers are slow, so the largest tables are cut to a random sample, for every side."""
DEVELOPMENT = ("adult", "compas-groups", "hmda", "credit", "synthetic-exam")
"""Constrained boosting's rules were chosen on these, with other seeds."""
HELD_OUT = ("compas", "adult-race", "hmda-ethnicity", "acs", "boston", "synthetic-curved")


def synthetic_exam(rng):
    """16% are in one group, 11% fail, and the features say little more about the group than about the label."""
    minority = rng.random(SYNTHETIC_ROWS) < 0.16
    x = rng.normal(size=(len(minority), 6)) - np.outer(minority, [1.0, 0.6, 0.5, 0.4, 0, 0])
    return x, minority.astype(int), x @ [0.9, 0.4, 0.9, 0, 0.2, 0] + 2.85 + rng.logistic(size=len(x)) > 0


def synthetic_curved(rng):
    """Three groups, a label that no line separates, and a proxy."""
    group = rng.choice(3, SYNTHETIC_ROWS, p=[0.6, 0.3, 0.1])
    shifts = np.array([[0] * 8, [-0.6, 0, 0, 1.2, 0, 0, 0, 0], [0, -0.8, 0, 0, 1, 0, 0, 0]])
    x = rng.normal(size=(len(group), 8)) + shifts[group]
    merit = 1.2 * x[:, 0] + x[:, 1] + x[:, 2] * x[:, 5] - 0.5 * x[:, 6] ** 2 - 0.3 * (group > 0)
    return x, group, merit + rng.logistic(size=len(x)) > 0


def source_and_spec(name):
    path, rng = SCRATCH / "rivals" / f"{name}.parquet", np.random.default_rng(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.startswith("synthetic"):
        x, group, y = {"synthetic-exam": synthetic_exam, "synthetic-curved": synthetic_curved}[name](rng)
        parquet.write_table(pa.table({**{f"x{at}": each for at, each in enumerate(x.T)}, "g": group, "y": y}), path)
        return path, fs.Spec(label="y", favorable=True, protected="g")
    file, spec = TABLES[name]
    if name not in SAMPLED_ROWS:
        return DATA / file, spec
    table = parquet.read_table(DATA / file)
    parquet.write_table(table.take(np.sort(rng.choice(len(table), SAMPLED_ROWS[name], replace=False))), path)
    return path, spec


def lightgbm(**settings):
    return LGBMClassifier(verbosity=-1, n_jobs=1, **settings)


def exponentiated_gradient(train, test, measure):
    tolerance, cost = measure.default_tolerance, train.y.mean()
    constraints = {
        Measure.SP: reductions.DemographicParity(ratio_bound=1 - tolerance),
        Measure.EO: reductions.EqualizedOdds(difference_bound=tolerance),
    }[measure]
    objective = reductions.ErrorRate(costs={"fp": cost, "fn": 1 - cost})
    peer = reductions.ExponentiatedGradient(lightgbm(), constraints, objective=objective, max_iter=20)
    peer.fit(train.x, train.y * 1, sensitive_features=train.group)
    return np.mean([peer.predict(test.x, random_state=draw) for draw in range(3)], axis=0)


def oxonfair(train, test, measure):
    held_out = train.folds(3) == 0
    fitting, tuning = train.take(~held_out), train.take(held_out)
    # Its grid has 30 steps for each inferred group, so only the three largest are inferred.
    largest = fitting.take(np.isin(fitting.group, np.argsort(-np.bincount(train.group))[:3]))
    peer = FairPredictor(
        lightgbm().fit(fitting.x, fitting.y * 1),
        DataDict(tuning.y * 1, tuning.x, tuning.group),
        inferred_groups=lightgbm(class_weight="balanced").fit(largest.x, largest.group),
        threshold=0,
    )
    constraint, value = {
        Measure.SP: (group_metrics.pos_pred_rate.min_ratio, 1 - measure.default_tolerance),
        Measure.EO: (group_metrics.equalized_odds, measure.default_tolerance),
    }[measure]
    peer.fit(group_metrics.balanced_accuracy, constraint, value)
    return np.asarray(peer.predict(DataDict(test.y * 1, test.x, test.group)), float)


def threshold_optimizer(train, test, measure):
    peer = postprocessing.ThresholdOptimizer(
        estimator=lightgbm(),
        constraints={Measure.SP: "demographic_parity", Measure.EO: "equalized_odds"}[measure],
        objective="balanced_accuracy_score",
        # Fairlearn has no tolerance for equalized odds, and for parity only a difference.
        tol=measure.default_tolerance * train.y.mean() if measure is Measure.SP else None,
    ).fit(train.x, train.y * 1, sensitive_features=train.group)
    groups = np.where(np.isin(test.group, train.group), test.group, np.bincount(train.group).argmax())
    return np.mean([peer.predict(test.x, sensitive_features=groups, random_state=draw) for draw in range(3)], axis=0)


PEERS = {"EG": exponentiated_gradient, "OxonFair": oxonfair, "TO": threshold_optimizer}


def run_peer(peer, train, test, judged, measure):
    # The peers have no rule for unknown groups, and their constraints would chase those too small to judge.
    counts = test.counts(peer(train.take(np.isin(train.group, judged)), test, measure))
    return [measured(counts, judged, measure)]


def run_ours(source, spec, **options):
    """Return the gap and utility of the pick, and then of the rest of its frontier."""
    result = fs.recommend(source, spec, **options)
    return [[each.distance, each.utility] for each in (result.best, result.baseline, *result.frontier)]


def run_favourite(code, train, test, problem):
    rule, judged = by_name(code)().solve(train, problem), np.flatnonzero(problem.judged)
    rules = [rule, Baseline().solve(train, problem), *rule.frontier]
    return [measured(test.counts(each.chance(test)), judged, problem.measure) for each in rules]


def measured(counts, judged, measure):
    return [float(distance(counts[judged], measure)), float(rate(counts.sum(axis=0), "balanced_accuracy"))]


def kept(path, work):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work()))
    return np.array(json.loads(path.read_text()))


def utility_at(gap, points):
    """Read our frontier at a peer's gap."""
    gaps, utilities = points[np.argsort(points[:, 0])].T
    return np.interp(gap, gaps, np.maximum.accumulate(utilities))


def run_seed(name, source, spec, measure, seed):
    """Return each side's gap and utility; our utility at each blind peer's gap; and the gap's standard error."""
    train, test, problem = encoded_split(source, spec, measure=measure, seed=seed)
    judged, folder = np.flatnonzero(problem.judged), SCRATCH / "rivals"
    digest = hashlib.sha256(np.sort(test.person).tobytes() + str(train.x.shape).encode()).hexdigest()[:12]
    file, ours = f"{name}-{measure}-{digest}.json", partial(run_ours, source, spec, measure=measure, seed=seed)
    peers = {side: partial(run_peer, peer, train, test, judged, measure) for side, peer in PEERS.items()}
    sides = {**peers, "ours/default": ours, "ours/open": partial(ours, blind=False, random=True)}
    if "--favourites" in sys.argv:
        sides = {
            **peers,
            **{f"ours/{code}": partial(run_favourite, code, train, test, problem) for code in ("CB", "TO")},
        }
    eg, oxon, to, default, widened = (kept(folder / side / file, work) for side, work in sides.items())
    leads = [utility_at(gap, default) - utility for gap, utility in (eg[0], oxon[0])]
    error = noise(test.counts(score(problem.base.model, test.x) > problem.base.cutoff)[judged], measure)
    return [*default[0], *eg[0], *oxon[0], *widened[0], *to[0], *leads, error]


def show(title, values):
    sides = " | ".join(f"{gap:.3f}, {utility:.3f}" for gap, utility in values[:10].reshape(5, 2))
    print(f"| {title} | {sides} | {values[10]:+.3f}, {values[11]:+.3f} | {values[12]:.3f} |", flush=True)


def main(names):
    print("| Case | Default | EG | OxonFair | --no-blind --random | TO | Lead at their gaps | Standard error |")
    for title, half in (("development", DEVELOPMENT), ("held out", HELD_OUT)):
        means = []
        for name in (each for each in half if each in names):
            source, spec = source_and_spec(name)
            for measure in (Measure.SP, Measure.EO):
                means.append(np.mean([run_seed(name, source, spec, measure, seed) for seed in SEEDS], axis=0))
                show(f"{name}, {measure}", means[-1])
        if means:
            show(f"**Mean, {title}**", np.mean(means, axis=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main([each for each in sys.argv[1:] if each != "--favourites"] or DEVELOPMENT + HELD_OUT)
