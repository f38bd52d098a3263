"""A user's model on a large table: drivers against `shap`, and `predict` against pandas with LightGBM.

    python -m benchmarks.models [drivers] [predict] [row] [--rows N]

Each side is timed as a whole process, from start-up to its answer, and the answers must agree.
"""

import argparse
import json
import subprocess
import sys
import timeit
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd

import fairast_scale as fs
from benchmarks.harness import FAIRAST, SCRATCH, lending_folder, report, timed
from fairast_scale.algorithms.contract import Baseline, Rule
from fairast_scale.algorithms.trees import join_trees, read_trees
from fairast_scale.model.encoding import Encoder
from fairast_scale.schema.features import read_features
from fairast_scale.synthetic import LENDING_SPEC

FEATURES = ["income", "credit_score", "debt_ratio", "years_employed", "employment", "purpose", "homeowner"]
TRAINING_ROWS = 200_000

SHAP = f"""
import sys, json, warnings, lightgbm, pandas as pd, shap
warnings.simplefilter("ignore")
booster = lightgbm.Booster(model_file=sys.argv[2])
frame = pd.read_parquet(sys.argv[1], columns=["sex", *{FEATURES}])
x = frame[{FEATURES}].astype({{"employment": "category", "purpose": "category"}})
approved = pd.Series(booster.predict(x) >= 0.5).groupby(frame.sex, observed=True).mean()
values = pd.DataFrame(shap.TreeExplainer(booster).shap_values(x, check_additivity=False), columns=x.columns)
means = values.groupby(frame.sex, observed=True).mean()
print(json.dumps({{"ratio": approved.F / approved.M, "drivers": (means.loc["F"] - means.loc["M"]).to_dict()}}))
"""
PREDICT = f"""
import sys, json, lightgbm, pandas as pd
source, path, steps, output = sys.argv[1:]
frame = pd.read_parquet(source, columns=["applicant_id", *{FEATURES}])
x = []
for name, fill, flagged, levels in json.loads(steps):
    if levels is None:
        x += [frame[name].fillna(fill), *[frame[name].isna()] * flagged]
    else:
        x += [frame[name] == level for level in levels]
approved = lightgbm.Booster(model_file=path).predict(pd.concat(x, axis=1).to_numpy(float)) > 0.5
decision = pd.Categorical.from_codes(approved.view("int8"), ["no", "yes"])
pd.DataFrame({{"applicant_id": frame.applicant_id, "decision": decision}}).to_parquet(output)
"""


def output_of(*command):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout


def training_rows():
    frame = pd.read_parquet(lending_folder(TRAINING_ROWS), columns=["applicant_id", "sex", "repaid", *FEATURES])
    return frame.astype({"employment": "category", "purpose": "category"})


def users_model():
    """Return the file of a default LightGBM."""
    if not (path := SCRATCH / "users-model.txt").exists():
        frame = training_rows()
        lightgbm.LGBMClassifier(verbose=-1).fit(frame[FEATURES], frame.repaid == "yes").booster_.save_model(path)
    return path


def our_model():
    """Return the file of constrained boosting, as `mitigate` fits it."""
    if not (path := SCRATCH / "our-model.json").exists():
        fs.mitigate(training_rows(), LENDING_SPEC, measure="SP", algorithm="CB", model="boosting").model.save(path)
    return path


def twin_models():
    """Return one set of default LightGBM trees as our file and as LightGBM's, and the steps that encode for them."""
    model, ours, theirs = fs.load_model(our_model()), SCRATCH / "twin.json", SCRATCH / "twin.txt"
    # Trees need no scaling, so the peer is spared it.
    codes, features = list(model.encoder.codes), model.encoder.features
    steps = []
    for at, (feature, code) in enumerate(zip(features, codes, strict=True)):
        if feature.numerical:
            codes[at] = replace(code, centre=0.0, scale=1.0)
            steps.append((feature.name, code.fill, code.flags_missing, None))
        else:
            steps.append((feature.name, None, False, [float(each) if feature.coded else each for each in code.levels]))
    if not ours.exists():
        encoder, frame = Encoder(features, codes), training_rows()
        x = encoder.encode(read_features(fs.read(frame).to_arrow(), features))
        booster = lightgbm.LGBMClassifier(verbose=-1).fit(x, frame.repaid == "yes").booster_
        booster.save_model(theirs)
        rule = Rule(Baseline, {"model": join_trees(read_trees(booster.model_to_string())), "cutoff": 0.5})
        replace(model, rule=rule, encoder=encoder).save(ours)
    return ours, theirs, json.dumps(steps)


def drivers(source):
    model = users_model()
    roles = ["--protected", "sex", "--privileged", "sex=M", "--using", model, "--cutoff", 0.5, "--json"]
    ours, printed = timed(lambda: output_of(*FAIRAST, "audit", source, *roles), 2)
    print(f"audit with drivers: ours {ours:.3g} s", flush=True)
    peer, expected = timed(lambda: json.loads(output_of(sys.executable, "-c", SHAP, source, model)))
    found = next(each for each in json.loads(printed)["tables"][0]["groups"] if each["values"]["sex"] == "F")
    gap = sum(expected["drivers"].values())
    worst = max(abs(found["drivers"][name] - part) for name, part in expected["drivers"].items()) / abs(gap)
    assert abs(found["impact_ratio"] - expected["ratio"]) < 1e-9 and worst < 0.02, (found, expected)
    report("audit with drivers", ours, "LightGBM, shap and a group-by", peer)
    print(f"  the furthest share is {worst:.2%} of the gap from shap's")


def predict(source):
    (twin, booster, steps), outputs = twin_models(), [SCRATCH / f"{side}.parquet" for side in ("ours", "theirs")]

    def command(model, *options, repeats=3):
        return timed(lambda: output_of(*FAIRAST, "predict", model, source, "--output", outputs[0], *options), repeats)[
            0
        ]

    peer, _ = timed(lambda: output_of(sys.executable, "-c", PREDICT, source, booster, steps, outputs[1]), 3)
    ours = command(twin)
    assert np.array_equal(*(pd.read_parquet(each).decision.astype(str) for each in outputs))
    report("predict, the same 100 trees", ours, "pandas with LightGBM", peer)
    report("predict, constrained boosting as fitted", command(our_model()), "the same peer", peer)
    print(f"  with --scores --reasons 4: {command(our_model(), '--scores', '--reasons', 4, repeats=1):.3g} s")


def row(source):
    model = fs.load_model(our_model())
    frame = pd.read_parquet(lending_folder(TRAINING_ROWS))[:2000]
    for name, rows in (
        ("a dictionary", frame.to_dict("records")),
        ("a dataframe", [frame[at : at + 1] for at in range(2000)]),
    ):
        each = iter(rows)
        seconds = np.array(timeit.repeat(lambda each=each: model.decide(next(each)), number=1, repeat=len(rows)))
        median, slow = 1e3 * np.quantile(seconds, [0.5, 0.99])
        print(f"one row as {name}: median {median:.3f} ms, 99% under {slow:.3f} ms")
    assert [model.decide(each).decision for each in frame.to_dict("records")] == model.predict(frame).tolist()


if __name__ == "__main__":
    jobs = {each.__name__: each for each in (drivers, predict, row)}
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    for job in arguments.jobs:
        jobs[job](lending_folder(arguments.rows))
