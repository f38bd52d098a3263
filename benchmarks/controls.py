"""Regression-adjusted audits against pyfixest and statsmodels, each a whole process from Parquet to the figures.

python -m benchmarks.controls peers [ROWS]
python -m benchmarks.controls cluster [ROWS]     # ten copies of those rows, on two 2 GB workers
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import FAIRAST, SCRATCH, report, watched

NUMBERS = [f"x{at}" for at in range(6)]
GROUPS = "ABCDE"
PART_ROWS = 500_000
JOBS = {
    "amount": [
        "--amount",
        "pay",
        "--control",
        "job",
        "--control",
        "site",
        "--categorical",
        "job",
        "--categorical",
        "site",
    ],
    "decision": ["--decision", "approved", "--favorable", "1"],
}


def staff_folder(rows: int) -> Path:
    """Return synthetic staff: five groups, six numbers, 2,000 jobs and 100 sites. It is written on first use."""
    import pyarrow as pa
    from pyarrow import parquet

    folder = SCRATCH / f"staff-{rows}"
    if folder.exists():
        return folder
    (staging := folder.with_suffix(".new")).mkdir(parents=True, exist_ok=True)
    for start in range(0, rows, PART_ROWS):
        rng, n = np.random.default_rng(start), min(PART_ROWS, rows - start)
        group = rng.choice(5, n, p=[0.5, 0.2, 0.15, 0.1, 0.05])
        job, site = (rng.integers(0, 1800, n) + 50 * group) % 2000, rng.integers(0, 100, n)
        x = rng.normal(-0.1 * group, 1, (6, n))
        merit = np.linspace(0.1, 0.6, 6) @ x - 0.1 * group
        columns = {
            "group": pa.array(list(GROUPS)).take(group),
            **dict(zip(NUMBERS, x, strict=True)),
            "job": job,
            "site": site,
            "pay": 60 + 5 * merit + 8 * np.sin(job) + 2 * np.cos(site) + rng.normal(0, 4 + group),
            "approved": (merit + 0.5 + rng.logistic(size=n) > 0).astype(np.int8),
        }
        parquet.write_table(pa.table(columns), staging / f"part-{start // PART_ROWS:05}.parquet")
    return staging.rename(folder)


def _ours(folder: Path, job: str, *more: str, workers: tuple[int, ...] = ()) -> tuple[float, list[float], np.ndarray]:
    """Return the time, the peaks of memory, and each group's coefficient and standard error."""
    controls = [word for column in NUMBERS for word in ("--control", column)]
    command = [*FAIRAST, "audit", folder, "--protected", "group", "--privileged", "group=A", *controls, "--json"]
    seconds, peaks, output = watched([*command, *JOBS[job], *more], workers)
    found = [group["control"] for group in json.loads(output)["tables"][0]["groups"][1:]]
    if job == "amount":
        return seconds, peaks, np.array([[each["gap"], each["standard_error"]] for each in found])
    ends = np.log([each["intervals"]["odds_ratio"] for each in found])
    return seconds, peaks, np.column_stack([ends.mean(axis=1), np.diff(ends)[:, 0] / (2 * 1.959963984540054)])


def _peer(folder: str, job: str) -> None:
    """Each peer gets only the columns that it needs, ready-made dummies and its lean settings."""
    import pandas as pd

    frame = pd.read_parquet(
        folder, columns=["group", *NUMBERS, *(["job", "site", "pay"] if job == "amount" else ["approved"])]
    )
    group, dummies = frame.pop("group"), list(GROUPS[1:])
    for name in dummies:
        frame[name] = (group == name).astype(np.float64)
    if job == "amount":
        import pyfixest

        formula = f"pay ~ {' + '.join([*dummies, *NUMBERS])} | job + site"
        fit = pyfixest.feols(formula, frame, vcov="HC1", copy_data=False, store_data=False, lean=True, fixef_rm="none")
        figures = [fit.coef()[dummies], fit.se()[dummies]]
    else:
        from statsmodels.discrete.discrete_model import Logit

        outcome = frame.pop("approved").to_numpy()
        fit = Logit(outcome, frame[[*dummies, *NUMBERS]].assign(constant=1.0).to_numpy(), check_rank=False).fit(
            disp=0, cov_type="HC1"
        )
        figures = [fit.params[: len(dummies)], fit.bse[: len(dummies)]]
    print(json.dumps(np.column_stack(figures).tolist()))


def peers(rows: str = "10000000") -> None:
    folder = staff_folder(int(rows))
    for job, name in (("amount", "pyfixest"), ("decision", "statsmodels")):
        ours, [peak], found = min((_ours(folder, job) for _ in range(2)), key=lambda run: run[0])
        theirs, [their_peak], output = watched([sys.executable, "-m", "benchmarks.controls", "_peer", folder, job])
        # statsmodels' errors for a logit leave out the factor n / (n - k).
        np.testing.assert_allclose(found, json.loads(output), rtol=1e-6 + 10 / int(rows))
        report(f"{int(rows):,} rows, {job} (peaks {peak:.2f} and {their_peak:.2f} GB)", ours, name, theirs)


def cluster(rows: str = "10000000") -> None:
    from tests.support import Cluster

    folder = staff_folder(int(rows))
    (tenfold := folder.with_name(f"{folder.name}-tenfold")).mkdir(exist_ok=True)
    for copy in range(10):
        for part in folder.iterdir():
            if not (link := tenfold / f"{copy}-{part.name}").exists():
                os.link(part, link)
    for job in JOBS:
        once = _ours(folder, job)[2]
        with Cluster(workers=2, memory="2GB") as running:
            workers = tuple(each.pid for each in running.workers)
            seconds, peaks, found = _ours(tenfold, job, "--scheduler", running.address, workers=workers)
        np.testing.assert_allclose(found[:, 0], once[:, 0], rtol=1e-7)
        print(
            f"{10 * int(rows):,} rows, {job}: {seconds:.1f} s; client {peaks[0]:.2f} GB, worker {max(peaks[1:]):.2f} GB"
        )


if __name__ == "__main__":
    {"peers": peers, "cluster": cluster, "_peer": _peer}[sys.argv[1]](*sys.argv[2:])
