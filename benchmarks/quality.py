"""How near the default pick of `recommend` comes to the best of an exhaustive search (`compare`), on the same splits.

The search fits every blind and deterministic algorithm for group measures but adversarial debiasing, which
`--adversarial` adds. `--quick` leaves out the other slow ones too, which take minutes a fit on the large tables.
A case is met if the pick's mean interval reaches the tolerance, wherever some algorithm gets within a standard error
of it, and the pick is within half a point of the most useful algorithm that does, or that is as fair as the pick.
Usage: python -m benchmarks.quality [TABLE[:MEASURE]]... [--adversarial | --quick]
"""

import sys

import numpy as np
import pandas as pd

import fairast_scale as fs
from benchmarks.harness import DATA
from benchmarks.tables import TABLES
from fairast_scale.algorithms.registry import installed
from fairast_scale.synthetic import LENDING_SPEC, lending_table

SEEDS, HALF_A_POINT = 5, 0.005


def curved(rows=20_000):
    """Synthetic: a rare favourable label that is not linear in the features, and a small unprivileged group."""
    rng = np.random.default_rng(11)
    minority, x = rng.random(rows) < 0.2, rng.normal(size=(rows, 6))
    x[:, 0] -= 0.8 * minority
    merit = 1.3 * x[:, 0] + x[:, 1] + 0.7 * x[:, 2] * x[:, 3] - 0.5 * minority + rng.logistic(size=rows)
    frame = pd.DataFrame(x).add_prefix("x").assign(group=minority, hired=merit > 2.6)
    return frame, fs.Spec(label="hired", favorable=True, protected="group")


def tables():
    intersections = fs.Spec(label="repaid", favorable="yes", protected=["sex", "ethnicity"])
    return {
        **{name: lambda public=public: (fs.read(DATA / public.file), public.spec) for name, public in TABLES.items()},
        "synthetic-small": lambda: (lending_table(3_000, 21), LENDING_SPEC),
        "synthetic-groups": lambda: (lending_table(50_000, 22), intersections),
        "synthetic-curved": curved,
    }


def judge(table, spec, measure, field):
    """Return whether the case is met, and a line that shows why."""
    search = fs.compare(table, spec, measure=measure, runs=SEEDS, algorithm=field)
    picks = [fs.recommend(table, spec, measure=measure, seed=seed).best for seed in range(SEEDS)]
    gap, utility, low, high = np.mean([(each.distance, each.utility, *each.intervals["distance"]) for each in picks], 0)
    tolerance, sound = search.settings["tolerance"], [each for each in search.results[1:] if not each.degenerate]
    reach = tolerance + (high - gap) / 1.96
    fair = low <= tolerance or all(each.distance > reach for each in sound)
    rivals = [each for each in sound if each.distance <= max(reach, gap + 1e-9)] or sound[:1]
    best = max(rivals, key=lambda each: each.utility)
    shown = f"{' '.join(each.algorithm for each in picks)} | {gap:.3f}, {utility:.3f} | "
    shown += f"{best.algorithm} | {best.distance:.3f}, {best.utility:.3f}"
    return fair and utility >= best.utility - HALF_A_POINT, shown


def main(cases, most_cost):
    cards = [each.card for each in installed() if not each.card.optimises[0].individual]
    field = [card.code for card in cards if card.blind_and_certain and card.cost <= most_cost]
    print("| Table | Measure | Picks | Gap, balanced accuracy | Best of the search | Its figures | Met |")
    verdicts = []
    for name, _, wanted in (each.partition(":") for each in cases):
        for measure in [wanted] if wanted else ["SP", "EO"]:
            met, shown = judge(*tables()[name](), measure, field)
            verdicts.append(met)
            print(f"| {name} | {measure} | {shown} | {'yes' if met else 'NO'} |", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} cases are met")


if __name__ == "__main__":
    costs = {"--adversarial": np.inf, "--quick": 5}
    chosen = [each for each in sys.argv[1:] if each not in costs]
    main(chosen or list(tables()), next((costs[each] for each in sys.argv if each in costs), 50))
