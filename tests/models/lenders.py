"""A synthetic table with a planted proxy, and models as users fit them."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairast_scale as fs

PROXY = "zip score"
NUMBERS = ["income", PROXY, "debt"]
FEATURES = [*NUMBERS, "tenure", "city", "branch"]
SPEC = fs.Spec(label="repaid", favorable=1, protected="race", privileged={"race": "W"})


def applicants(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    race = random.choice(["W", "B", "H"], rows, p=[0.6, 0.25, 0.15])
    frame = pd.DataFrame(
        {
            "race": race,
            "income": random.normal(-0.1 * (race != "W"), 1).round(2),
            PROXY: random.normal(-1.5 * (race != "W"), 1).round(2),
            "debt": random.normal(0, 1, rows).round(2),
            "tenure": np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 9, rows)),
            "city": pd.Categorical(random.choice(["São Paulo", "Lima", "Quito", "Ñuble", None], rows)),
            "branch": pd.Categorical(random.choice([10, 20, 30], rows)),
        }
    )
    merit = 1.5 * frame.income + 0.6 * frame[PROXY] - frame.debt * (1 + (frame.branch == 20)) + (frame.city == "Ñuble")
    return frame.assign(repaid=(merit + frame.tenure.isna() + random.logistic(size=rows) > 0).astype(int))


TRAINING = applicants(seed=1)


def _encoded(classifier):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = [("n", numbers, [*NUMBERS, "tenure"]), ("c", OneHotEncoder(handle_unknown="ignore"), ["city", "branch"])]
    return make_pipeline(ColumnTransformer(steps), classifier)


_MAKERS = {
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=30, min_data_per_group=20, n_jobs=1, verbose=-1),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=30, max_depth=4, enable_categorical=True, n_jobs=1),
    "linear": LogisticRegression,
    "linear pipeline": lambda: _encoded(LogisticRegression()),
    "forest pipeline": lambda: _encoded(RandomForestClassifier(10, max_depth=6, random_state=0)),
}


def columns_of(kind):
    return NUMBERS if kind == "linear" else FEATURES


@cache
def fitted(kind):
    return _MAKERS[kind]().fit(TRAINING[columns_of(kind)], TRAINING.repaid)
