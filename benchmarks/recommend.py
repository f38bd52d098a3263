"""The default `recommend --measure SP` against its peers, each from a cold process on the same cores.

Usage: python -m benchmarks.recommend [adult|acs|small|rare|wide]... [--reduction]
`--reduction` also times Fairlearn's ExponentiatedGradient, which is stopped at six times our time.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import DATA, FAIRAST, SCRATCH, report, timed
from benchmarks.tables import TABLES
from fairast_scale import Spec
from fairast_scale.synthetic import lending_table

PEERS = {"thresholds": "LightGBM with ThresholdOptimizer", "reduction": "ExponentiatedGradient on LightGBM"}
SYNTHETIC = Spec(label="y", favorable=1, protected="group")


def output_of(*command, timeout=None):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True, timeout=timeout).stdout


def ours(path, spec, repeats=2):
    roles = ["--label", spec.label, "--favorable", spec.favorable[0], "--protected", spec.protected[0]]
    seconds, printed = timed(lambda: output_of(*FAIRAST, "recommend", path, *roles, "--measure=SP", "--json"), repeats)
    result = json.loads(printed)
    best = result["recommendations"][0]
    assert not best["reads_protected"] and not best["randomised"] and not best["degenerate"]
    assert best["intervals"]["distance"][0] <= result["settings"]["tolerance"], f"the gap is {best['distance']:.3f}"
    return seconds, result


def public(name, methods):
    file, spec = TABLES[name]
    seconds, result = ours(DATA / file, spec)
    script = [sys.executable, "-P", Path(__file__).with_name("peer_script.py")]
    roles = [DATA / file, spec.label, spec.favorable[0], spec.protected[0], *result["features"]]
    for method in methods:
        repeats, patience = (2, None) if method == "thresholds" else (1, 6 * seconds)
        try:
            peer_seconds, printed = timed(partial(output_of, *script, method, *roles, timeout=patience), repeats)
        except subprocess.TimeoutExpired:
            print(f"{PEERS[method]} had not finished on {name} after {patience:.3g} s, six times our time")
            continue
        report(f"recommend on {name}", seconds, PEERS[method], peer_seconds)
        # The reference line answers ThresholdOptimizer's question, and the blind pick answers the reduction's.
        peer, own = json.loads(printed), result["reference"] if method == "thresholds" else result["recommendations"][0]
        print(
            "  gap and balanced accuracy:", *(f"{each['distance']:.3f}, {each['utility']:.3f};" for each in (own, peer))
        )
        assert own["distance"] <= peer["distance"] + 0.06 and own["utility"] >= peer["utility"] - 0.02


def synthetic(name, rows, columns, favorable_rate):
    """Write a table whose first columns matter, and in part stand in for the group."""
    path = SCRATCH / f"recommend-{name}.parquet"
    if not path.exists():
        rng = np.random.default_rng(3)
        group, x = rng.random(rows) < 0.4, rng.normal(size=(rows, columns)).astype(np.float32)
        x[:, :2] -= 0.5 * group[:, None]
        merit = x[:, :5].sum(axis=1) + x[:, 2] * x[:, 3] + rng.logistic(size=rows)
        SCRATCH.mkdir(parents=True, exist_ok=True)
        favored = merit > np.quantile(merit, 1 - favorable_rate)
        pd.DataFrame(x).add_prefix("x").assign(group=group, y=favored * 1).to_parquet(path)
    return path


def small():
    SCRATCH.mkdir(parents=True, exist_ok=True)
    lending_table(1_000).to_pandas().to_parquet(path := SCRATCH / "recommend-small.parquet")
    seconds, _ = ours(path, Spec(label="repaid", favorable="yes", protected="sex"))
    importing, _ = timed(lambda: output_of(sys.executable, "-c", "import sklearn.ensemble"), repeats=3)
    report("recommend on 1,000 rows", seconds, "import sklearn.ensemble", importing)


def rare():
    seldom, usual = (ours(synthetic(f"rate-{rate}", 300_000, 10, rate), SYNTHETIC, 2)[0] for rate in (0.001, 0.3))
    report("recommend on 300,000 rows of which 0.1% are favourable", seldom, "with 30%", usual)


def wide():
    seconds, _ = ours(synthetic("wide", 50_000, 998, 0.3), SYNTHETIC, repeats=1)
    print(f"recommend on 1,000 columns by 50,000 rows: {seconds:.3g} s")


if __name__ == "__main__":
    shapes = {"small": small, "rare": rare, "wide": wide}
    for wanted in [each for each in sys.argv[1:] if not each.startswith("--")] or ["adult", "acs", *shapes]:
        if wanted in shapes:
            shapes[wanted]()
        else:
            public(wanted, PEERS if "--reduction" in sys.argv else ["thresholds"])
