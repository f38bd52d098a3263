"""Our first pick against Fairlearn's ThresholdOptimizer and OxonFair, with the same base model and splits.

A rival wins if it is better on both gap and utility by more than two standard errors of the paired difference.
Usage: python -m benchmarks.rivals [TABLE]...
"""

import sys
import warnings

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.linear_model import LogisticRegression

import fairast_scale as fs
from benchmarks.harness import DATA
from benchmarks.tables import TABLES
from fairast_connectors.runtime.tasks import compute
from fairast_scale.model.encoding import Encoder
from fairast_scale.stats.rates import rate
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.people import People
from fairast_scale.training.study import run_study

SEEDS = 5
OXONFAIR_GROUPS = 5
"""With more, its grid takes 9 GB and does not finish in minutes."""
FAIRLEARN = {"SP": "demographic_parity", "EO": "equalized_odds"}


def rivals(study):
    """Return each rival's gap and balanced accuracy on the study's own test rows."""
    [split] = compute([study.split], "")
    recipe, splitter, measure = study.recipe, study.splitter, study.goal.measure

    def test_rows(rows, context):
        strata, keys = splitter.reader.strata(rows), splitter.keys.of(rows, context)
        return splitter.reader.read(rows, strata, keys, split.test.holds(strata, keys))

    unseen = People.join(compute(study.snapshot.map(test_rows, study.snapshot.schema.names, study.contexts), ""))
    encoder = Encoder.fit(split.pool.features, recipe.features, thesis=False)
    train, test = (recipe.rows(encoder, people) for people in (split.pool, unseen))
    base = LogisticRegression(solver="liblinear").fit(train.x, train.y * 1)
    # Neither rival has a rule for unknown groups, so it tunes on the known ones and counts the rest as the first.
    train, groups = train.take(train.group >= 0), test.group.clip(min=0)

    optimizer = ThresholdOptimizer(
        estimator=base, constraints=FAIRLEARN[measure], objective="balanced_accuracy_score", prefit=True
    ).fit(train.x, train.y * 1, sensitive_features=train.group)
    chances = [optimizer._pmf_predict(test.x, sensitive_features=groups)[:, 1]]
    if train.n_groups <= OXONFAIR_GROUPS:
        oxon = FairPredictor(base, DataDict(train.y * 1, train.x, train.group))
        if measure == "SP":
            oxon.fit(group_metrics.balanced_accuracy, group_metrics.pos_pred_rate.min_ratio, 1 - study.goal.tolerance)
        else:
            oxon.fit(group_metrics.balanced_accuracy, group_metrics.equalized_odds, study.goal.tolerance)
        chances.append(np.asarray(oxon.predict(DataDict(test.y * 1, test.x, groups)), float))
    counts = [test.counts(chance) for chance in chances]
    return [
        (recipe.treatment.distance(each, measure), float(rate(each.sum(0), "balanced_accuracy"))) for each in counts
    ]


def main(name, measure):
    table, spec, runs = fs.read(DATA / TABLES[name].file), TABLES[name].spec, []
    for seed in range(SEEDS):
        best = fs.recommend(table, spec, measure=measure, seed=seed).best
        others = run_study(table, spec, TrainingOptions(measure=measure, seed=seed, algorithm="TO"), rivals)
        runs.append([(best.distance, best.utility), *others])
    runs = np.array(runs)
    leads = (runs[:, 1:] - runs[:, :1]) * [-1, 1]
    beaten = (leads.mean(axis=0) > 2 * leads.std(axis=0, ddof=1) / np.sqrt(SEEDS)).all(axis=1).any()
    cells = " | ".join(f"{gap:.3f}, {utility:.3f}" for gap, utility in runs.mean(axis=0))
    print(f"| {name} | {measure} | {cells} | {'BEATEN' if beaten else 'no'} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Table | Measure | Ours | Fairlearn | OxonFair | Beaten on both |")
    for wanted in sys.argv[1:] or TABLES:
        for each in FAIRLEARN:
            main(wanted, each)
