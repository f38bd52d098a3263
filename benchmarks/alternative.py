"""The search for a less discriminatory alternative to a default LightGBM model that approves 80% of HMDA's loans.

The model is fitted on the very rows that the search trains on, so that the test rows do not flatter it.
Usage: python -m benchmarks.alternative [SEED]...
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import fairast_scale as fs
from benchmarks.harness import DATA
from benchmarks.tables import TABLES, training_rows


def search(frame, spec, seed):
    rows = training_rows(frame, spec, measure="SP", seed=seed)
    features = rows.features.drop_columns(["race", "ethnicity", "sex"]).column_names
    model = LGBMClassifier(verbose=-1).fit(rows.features.select(features).to_pandas().astype(float), rows.y)
    result = fs.recommend(frame, spec, measure="SP", tolerance=0.2, using=model, approval_rate=0.8, seed=seed)
    assert not result.best.reads_protected and not result.best.randomised
    figures = [(1 - each.distance, each.measures["auc"]) for each in (result.incumbent, result.best)]
    print(f"seed {seed}: {result.best.name};", *(f"ratio {ratio:.3f}, AUC {area:.3f};" for ratio, area in figures))
    return figures


if __name__ == "__main__":
    file, roles = TABLES["hmda"]
    loans = pd.read_parquet(DATA / file)
    today, found = np.mean([search(loans, roles, int(seed)) for seed in sys.argv[1:] or range(5)], axis=0)
    print(f"The worst ratio goes from {today[0]:.3f} to {found[0]:.3f}, and AUC from {today[1]:.3f} to {found[1]:.3f}.")
    assert found[0] >= 0.8 and today[1] - found[1] <= 0.02
