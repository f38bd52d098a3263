"""The audit's tables against Fairlearn and Aequitas on ACS, a small audit's start-up, and a large one's memory.

python -m benchmarks.audit peers     # Aequitas needs pandas<3, so it takes an environment of its own
python -m benchmarks.audit small
python -m benchmarks.audit large [ROWS]
"""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd

import fairast_scale as fs
from benchmarks.harness import DATA, FAIRAST, lending_folder, report, timed, watched
from fairast_scale.analyses.audit.result import Audit

PROTECTED = ["SEX", "RAC1P"]
RATES = ("tpr", "fpr", "fnr", "tnr", "ppv", "fdr")
LENDING = ["--label", "repaid", "--favorable", "yes", "--protected", "sex", "--protected", "ethnicity", "--json"]


def peers() -> None:
    people = pd.read_parquet(DATA / "acs_income")
    # ACS holds no decisions, so a rule on working hours stands in for a model.
    people["decision"] = (people["WKHP"] >= 40).astype(int)
    audit = partial(fs.audit, people, fs.Spec(label="PINCP", favorable=1, protected=PROTECTED), decision="decision")
    seconds, result = timed(audit, repeats=7)
    print(f"Without the searches: {timed(partial(audit, search=False), repeats=7)[0]:.3g} s")
    _aequitas(people, seconds, result)
    _fairlearn(people, seconds, result)


def _aequitas(people: pd.DataFrame, ours: float, result: Audit) -> None:
    from aequitas.group import Group

    prepared = people[PROTECTED].astype(int).astype(str).assign(score=people["decision"], label_value=people["PINCP"])
    seconds, (crosstabs, _) = timed(lambda: Group().get_crosstabs(prepared), repeats=7)
    theirs = crosstabs.rename(columns={"precision": "ppv"}).set_index(["attribute_name", "attribute_value"])
    for table in result.tables[: len(PROTECTED)]:
        for group in table.groups:
            [(column, value)] = group.values.items()
            expected = theirs.loc[(column, str(value)), ["pprev", *RATES]].astype(float)
            np.testing.assert_allclose([group.selection_rate, *(getattr(group, name) for name in RATES)], expected)
    report("The default audit of ACS", ours, "Aequitas get_crosstabs", seconds)


def _fairlearn(people: pd.DataFrame, ours: float, result: Audit) -> None:
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    functions = {
        "selection_rate": metrics.selection_rate,
        "tpr": metrics.true_positive_rate,
        "fpr": metrics.false_positive_rate,
        "fnr": metrics.false_negative_rate,
        "tnr": metrics.true_negative_rate,
        "ppv": precision_score,
    }
    columns = {"y_true": people["PINCP"], "y_pred": people["decision"], "sensitive_features": people[PROTECTED]}
    seconds, theirs = timed(lambda: metrics.MetricFrame(metrics=functions, **columns).by_group)
    theirs.index = pd.MultiIndex.from_frame(theirs.index.to_frame().astype(float))
    for group in result.tables[-1].groups:
        expected = theirs.loc[tuple(group.values.values())]
        np.testing.assert_allclose([getattr(group, name) for name in functions], expected)
    report("The default audit of ACS", ours, "Fairlearn MetricFrame (six rates, no intervals)", seconds)


def small() -> None:
    command = [*FAIRAST, "audit", lending_folder(1000), *LENDING, "--decision", "approved"]
    seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True), repeats=5)
    print(f"1,000 rows from the command line, with the searches: {seconds:.2f} s")


def large(rows: str = "100000000") -> None:
    for subject in (
        "--decision approved --no-search",
        "--decision approved",
        "--score income --preset ll144",
    ):
        seconds, [peak], output = watched([*FAIRAST, "audit", lending_folder(int(rows)), *LENDING, *subject.split()])
        assert json.loads(output)["rows_used"] == int(rows)
        print(f"{int(rows):,} rows, {subject}: {seconds:.1f} s, peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    {"peers": peers, "small": small, "large": large}[sys.argv[1]](*sys.argv[2:])
