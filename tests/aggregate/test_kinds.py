"""Each kind of aggregation against NumPy and pandas, however the rows are cut into parts."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairast_connectors.aggregation import Bins, Linear, Logistic, Lookup, Number, Value
from fairast_scale.aggregate.counts import count_cells
from fairast_scale.aggregate.moments import Moments
from fairast_scale.aggregate.quantiles import Binning, Ranks, Sketch, order_statistics, values_at
from fairast_scale.aggregate.sample import BottomK, draw_by_content
from fairast_scale.aggregate.sums import SumBy
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import LevelReader
from tests.support import Cut

ROWS = 40_000
SHAPES = {
    "normal": lambda random: random.normal(size=ROWS),
    "heavy tails": lambda random: random.standard_cauchy(ROWS) ** 3,
    "far from zero": lambda random: 1e12 + random.random(ROWS) * 100,
    "mostly zero": lambda random: random.lognormal(8, 1, ROWS) * (random.random(ROWS) < 0.45),
    "few values": lambda random: random.integers(0, 9, ROWS).astype(float),
    "wild ends": lambda random: np.concatenate([[-1e300, 1e300], random.random(ROWS - 2)]),
}


def people(shape="normal"):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": SHAPES[shape](random), "z": random.normal(size=ROWS)})
    frame.loc[5:60, "x"] = [np.nan, np.inf] * 28
    return frame.assign(g=random.choice(list("abc"), ROWS, p=[0.7, 0.299, 0.001]), w=random.integers(0, 4, ROWS))


def scan(frame, cuts, work):
    return Cut(frame, cuts).scan(list(frame), work)


cuttings = st.lists(st.integers(0, ROWS), max_size=10).map(sorted)


@given(cuts=cuttings)
def test_sums_and_extremes_equal_a_group_by(cuts):
    frame, x = people(), Number("x")
    found = scan(frame, cuts, lambda rows: SumBy([Value("g"), Bins(Number("z"), (0.0,))], [x], [x]).run(rows, ""))
    finite = frame.x.where(np.isfinite(frame.x))
    expected = finite.groupby([frame.g, frame.z >= 0]).agg(["size", "sum", "min", "max"])
    cells = list(zip(found.keys["g"].to_pylist(), found.keys["z"].to_numpy() >= 0, strict=True))
    assert len(cells) == len(expected)
    assert_allclose(np.column_stack([found.rows, found.sums, found.least, found.greatest]), expected.loc[cells])


@given(cuts=cuttings)
def test_moments_equal_a_matrix_product(cuts):
    frame = people()
    effect = Lookup(Value("g"), (0.5, -1.0), np.array(["b", "c"]))
    weight = Logistic(Linear((Number("z"), effect), (2.0, 1.0), 0.3))
    found = scan(frame, cuts, lambda rows: Moments([Value("g")], [Number("x", fill=1.5), effect], weight).run(rows, ""))
    for name, products in zip(found.keys["g"].to_pylist(), found.products, strict=True):
        rows, shift = frame[frame.g == name], {"a": 0, "b": 0.5, "c": -1}[name]
        x = np.column_stack([np.ones(len(rows)), rows.x.where(np.isfinite(rows.x), 1.5), np.full(len(rows), shift)])
        assert_allclose(products, x.T / (1 + np.exp(-(2 * rows.z.to_numpy() + shift + 0.3))) @ x, atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_by_group_are_exact(shape, weighted):
    frame, shares = people(shape), np.array([0.001, 0.25, 0.5, 0.75, 1])

    def work(snapshot):
        groups, _ = Groups.of(count_cells(snapshot, [LevelReader("g")]), ["g"])
        sketch = Sketch(Number("x")).run(snapshot, "")
        histogram = Binning(sketch, groups, Number("w") if weighted else None).run(snapshot, "")
        totals = np.bincount(histogram.group, histogram.weight)
        pooled = Ranks(histogram, (totals[0] + totals[2]) * shares[None], np.array([0, -1, 0]))
        return values_at(snapshot, [Ranks(histogram, totals[:, None] * shares), pooled])

    each, pooled = scan(frame, [0, 7, 7, 25_000], work)
    finite = frame[np.isfinite(frame.x) & ((frame.w > 0) | (not weighted))]
    for names, found in zip(["a", "b", "c", "ac"], [*each, *pooled], strict=True):
        rows = finite[finite.g.isin(list(names))]
        weights = rows.w if weighted else None
        assert_array_equal(found, np.quantile(rows.x, shares, method="inverted_cdf", weights=weights))


@pytest.mark.parametrize("shape", SHAPES)
def test_order_statistics_of_whole_columns_are_exact(shape):
    frame, ranks = people(shape), [1, 2, 20_000, ROWS - 56]

    def work(snapshot):
        return order_statistics(snapshot, [(Sketch(Number(name)).run(snapshot, ""), ranks) for name in "xz"])

    for name, found in zip("xz", scan(frame, [100], work), strict=True):
        assert_array_equal(found, np.sort(frame[name][np.isfinite(frame[name])])[np.array(ranks) - 1])


def test_a_stratified_sample_depends_on_neither_order_nor_parts():
    def stratify(rows):
        return rows["w"].to_numpy() - 1

    frame, sampling = people(), BottomK(["z", "w"], 50, partial(draw_by_content, seed=0), stratify)
    whole = scan(frame, [], lambda rows: sampling.run(rows, ""))
    shuffled = scan(frame.sample(frac=1, random_state=0), [0, 9, 30_000], lambda rows: sampling.run(rows, ""))
    assert whole.rows.equals(shuffled.rows)
    assert np.bincount(whole.rows["w"].to_numpy()).tolist() == [0, 50, 50, 50]
