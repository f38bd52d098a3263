"""What a user would write instead of `recommend --measure SP`: LightGBM with Fairlearn, on all cores.

Usage: python benchmarks/peer_script.py thresholds|reduction FILE LABEL FAVORABLE GROUP FEATURE...
It prints the gap and the balanced accuracy on 30% of the rows, as JSON. It imports nothing of ours.
"""

import json
import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.model_selection import train_test_split

TOLERANCE = 0.05


def thresholds(x, y, group):
    from fairlearn.postprocessing import ThresholdOptimizer

    model = LGBMClassifier(verbose=-1).fit(x, y)
    # Its tolerance is a difference of rates, and ours a ratio. About as many are approved as score above the base rate.
    approved = (model.predict_proba(x[:5000])[:, 1] > y.mean()).mean()
    optimizer = ThresholdOptimizer(
        estimator=model, objective="balanced_accuracy_score", prefit=True, tol=TOLERANCE * approved
    ).fit(x, y, sensitive_features=group)
    return lambda x, group: optimizer.predict(x, sensitive_features=group, random_state=0)


def reduction(x, y, group):
    from fairlearn.reductions import DemographicParity, ErrorRate, ExponentiatedGradient

    search = ExponentiatedGradient(
        LGBMClassifier(verbose=-1),
        DemographicParity(ratio_bound=1 - TOLERANCE / 2),
        objective=ErrorRate(costs={"fp": y.mean(), "fn": 1 - y.mean()}),
    ).fit(x, y, sensitive_features=group)
    return lambda x, group: search.predict(x, random_state=0)


def main(method, path, label, favorable, protected, *features):
    columns = [label, protected, *features]
    frame = pd.read_csv(path, usecols=columns) if path.endswith(".csv") else pd.read_parquet(path, columns=columns)
    y = (frame[label] == (int(favorable) if favorable.isdigit() else favorable)).to_numpy(int)
    x = frame[list(features)].apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.astype("category"))
    x_fit, x_test, y_fit, y_test, group_fit, group_test = train_test_split(
        x, y, frame[protected].to_numpy(), test_size=0.3, random_state=0
    )
    decided = {"thresholds": thresholds, "reduction": reduction}[method](x_fit, y_fit, group_fit)(x_test, group_test)
    rates = pd.Series(decided).groupby(group_test).mean()
    right = [np.mean(decided[y_test == each] == each) for each in (0, 1)]
    print(json.dumps({"distance": 1 - rates.min() / rates.max(), "utility": np.mean(right)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
