"""A job over 40 models in one log, against pandas and Fairlearn; and what a job file adds to one small audit.

Usage: python -m benchmarks.jobs [ROWS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks.harness import FAIRAST, report, timed
from fairast_scale.synthetic import lending_table

MODELS = 40
JOB = """
[[scan]]
name = "log"
source = "log.parquet"
favorable = "yes"
protected = ["sex"]
privileged = { sex = "M" }
audit.decision = "approved"
"""
PEER = """
import json, pandas as pd
from fairlearn.metrics import MetricFrame, selection_rate
rates = {}
for model, rows in pd.read_parquet("log.parquet", columns=["model", "sex", "approved"]).groupby("model"):
    approved = rows.approved == "yes"
    frame = MetricFrame(metrics=selection_rate, y_true=approved, y_pred=approved, sensitive_features=rows.sex)
    rates[f"model={model}"] = frame.by_group["F"]
print(json.dumps(rates))
"""


def output_of(folder: Path, *command: str) -> dict:
    return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def womens_rates(run: dict) -> dict[str, float]:
    return {
        scan["slice"]: each["value"]
        for scan in run["scans"]
        for each in scan["steps"][0]["readings"]
        if (each["measure"], each["group"]) == ("selection_rate", "sex=F")
    }


def many_models(folder: Path, rows: int) -> None:
    models = pa.array([f"m{at}" for at in range(MODELS)]).take(np.random.default_rng(0).integers(0, MODELS, rows))
    parquet.write_table(lending_table(rows, decisions=True).append_column("model", models), folder / "log.parquet")
    peer, rates = timed(lambda: output_of(folder, sys.executable, "-c", PEER))
    for what, keys in (("", ""), (", without the searches that the peer lacks", "audit.search = false")):
        (folder / "job.toml").write_text(f'{JOB}for_each.column = "model"\n{keys}')
        ours, run = timed(lambda: output_of(folder, *FAIRAST, "run", "job.toml", "--json"), repeats=2)
        assert womens_rates(run).keys() == rates.keys()
        np.testing.assert_allclose([womens_rates(run)[name] for name in rates], list(rates.values()))
        report(f"{MODELS} models in {rows:,} rows{what}", ours, "pandas and Fairlearn", peer)


def one_small_audit(folder: Path) -> None:
    parquet.write_table(lending_table(1000, decisions=True), folder / "log.parquet")
    (folder / "job.toml").write_text(JOB)
    options = ["--favorable=yes", "--protected=sex", "--privileged=sex=M", "--decision=approved"]
    ours, run = timed(lambda: output_of(folder, *FAIRAST, "run", "job.toml", "--json"), repeats=3)
    peer, audit = timed(lambda: output_of(folder, *FAIRAST, "audit", "log.parquet", *options, "--json"), repeats=3)
    assert run["scans"][0]["steps"][0]["result"]["tables"] == audit["tables"]
    report("an audit of 1,000 rows as a job", ours, "`fairast audit`", peer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        many_models(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 4_000_000)
        one_small_audit(Path(scratch))
