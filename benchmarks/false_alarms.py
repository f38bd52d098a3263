"""How often an audit of an unbiased table reports a disparity, and how often adjusted intervals cover the truth.

python -m benchmarks.false_alarms [AUDITS] [SCENARIO ...]
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

import fairast_scale as fs

CONTROLS = ["skill", "job"]

UNBIASED: dict[str, tuple[dict[str, Any], dict[str, Any], dict[str, Any]]] = {
    "two": ({"rows": 300}, {}, {"decision": "d"}),
    "rare_refusals": ({"rows": 3000, "groups": 5, "intercept": 3.5}, {}, {"decision": "d"}),
    "named": ({"rows": 1500, "groups": 8}, {"privileged": "g=0"}, {"decision": "d"}),
    "fifty": ({"rows": 5000, "groups": 50}, {}, {"decision": "d", "weight": "w"}),
    "crossed": (
        {"rows": 4000, "groups": 4},
        {"protected": ["g", "sex"], "label": "y"},
        {"decision": "d", "by": "region"},
    ),
    "funnel": ({"rows": 1500, "groups": 4}, {}, {"decision": "stage", "stages": "0,1,2"}),
    "controlled": ({"rows": 1000, "groups": 4}, {}, {"decision": "d", "control": CONTROLS}),
    "pay": ({"rows": 2000, "groups": 12}, {}, {"amount": "pay"}),
    "pay_controlled": ({"rows": 1000, "groups": 4}, {}, {"amount": "pay", "control": CONTROLS}),
}
"""By name: the table, the spec and the options. The searches run wherever they do by default."""

ADJUSTED: dict[str, tuple[dict[str, Any], dict[str, Any], dict[str, Any]]] = {
    "odds": ({"rows": 1500}, {}, {"decision": "d"}),
    "odds_weighted": ({"rows": 1500}, {}, {"decision": "d", "weight": "w"}),
    "log_pay": ({"rows": 600}, {}, {"amount": "pay", "log": True}),
    "log_pay_clustered": ({"rows": 1500, "copies": 3}, {"id": "who"}, {"amount": "pay", "log": True}),
}


def people(
    seed: int, rows: int, groups: int = 2, intercept: float = -0.5, lag: float = 0, bias: float = 0, copies: int = 1
) -> pa.Table:
    """Groups fall in size. ``lag`` lowers the skill of all but the first, and ``bias`` their outcomes besides."""
    rng, who = np.random.default_rng(seed), np.arange(rows) // copies
    sizes = 1 / np.arange(1, groups + 1)
    group = rng.choice(groups, rows, p=sizes / sizes.sum())[who]
    skill, job = rng.normal(-lag * (group > 0)), rng.integers(0, 10, rows)
    merit = intercept + skill + 0.3 * np.sin(job) - bias * (group > 0)
    passed = rng.random((3, rows)) < expit(merit)
    luck = rng.normal(0, 0.5, rows)[who] + rng.normal(0, 0.4, rows)
    columns = {"g": group, "sex": rng.integers(0, 2, rows)[who], "region": rng.integers(0, 3, rows), "skill": skill}
    outcomes = {
        "d": passed[0],
        "y": passed[1],
        "stage": passed[1] * (1 + passed[2]),
        "pay": np.exp(10 + 0.3 * merit + luck),
    }
    return pa.table({**columns, "job": job, "who": who, "w": rng.lognormal(0, 0.6, rows), **outcomes})


def _audits(scenario: tuple[dict[str, Any], ...], audits: int, **changes: Any) -> Iterator[fs.Audit]:
    table, roles, options = scenario
    unused = {"d", "y", "stage", "pay", "who", "w"}
    spec = fs.Spec(**{"protected": "g", "favorable": 1, "categorical": "job", "exclude": unused, **roles})
    return (fs.audit(people(seed, **table, **changes), spec, **options) for seed in range(audits))


def false_alarms(name: str, audits: int) -> float:
    return float(np.mean([each.verdict == "disparity" for each in _audits(UNBIASED[name], audits)]))


def adjusted(name: str, audits: int, bias: float) -> tuple[float, float]:
    """Return the intervals' coverage, and the share of audits with an adjusted disparity."""
    table, roles, options = ADJUSTED[name]
    scenario = {**table, "groups": 3}, {**roles, "privileged": "g=0"}, {**options, "control": CONTROLS, "search": False}
    figure, truth = ("gap", -0.3 * bias) if "amount" in options else ("odds_ratio", np.exp(-bias))
    covered, alarms = [], []
    for result in _audits(scenario, audits, lag=0.8, bias=bias):
        intervals = (group.control["intervals"][figure] for group in result.tables[0].groups[1:])
        covered += [low <= truth <= high for low, high in intervals]
        alarms.append(any(each.measure.startswith("adjusted") for each in result.disparities))
    return float(np.mean(covered)), float(np.mean(alarms))


def main(audits: str = "1000", *names: str) -> None:
    for name in names or [*UNBIASED, *ADJUSTED]:
        if name in UNBIASED:
            print(f"{name}: {false_alarms(name, int(audits)):.1%} of {audits} audits report a disparity", flush=True)
        else:
            (unbiased, alarms), (biased, _) = (adjusted(name, int(audits), bias) for bias in (0, 0.5))
            print(
                f"{name}: coverage {unbiased:.1%}, and {biased:.1%} under a bias; adjusted disparities {alarms:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
