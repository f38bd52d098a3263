"""The whole command against brute force, with the table in many parts and many blocks."""

import json
import tempfile
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OneHotEncoder, minmax_scale

import fairast_scale as fs
from fairast_scale.analyses.individual.aggregate import blocks, counting, estimate
from fairast_scale.analyses.individual.plan import population
from fairast_scale.neighbors import block, router, screen
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.individual import oracle
from tests.support import Cut, shared

SPEC = fs.Spec(label="y", favorable="yes", protected=["sex", "age"], id="name")


@contextmanager
def blocks_of(rows, cases=False, screened=False):
    """Make blocks so small that a small table needs many, and spill and cut them as for a large one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(router, "BLOCK_CELLS", 8 * rows)
        patch.setattr(blocks, "IN_MEMORY_BLOCKS", 4)
        patch.setattr(counting, "TASK_SECONDS", 1e-9)
        patch.setattr(counting, "TASKS_PER_SLOT", 4)
        if cases:
            patch.setattr(population, "MANY_LEVELS", 1)
            patch.setattr(population, "CROWD", 10**9)
        if screened:
            patch.setattr(block, "_screen_limit", lambda tree: np.inf)
            patch.setattr(screen, "TILE_ROWS", 16)
            patch.setattr(screen, "TILE_COLUMNS", 40)
        yield


def figures(result):
    return {key: value for key, value in result.to_dict().items() if key not in ("source", "settings")}


@st.composite
def frames(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([3, 20, 200, 500]))
    makers = {
        "coarse": lambda: rng.integers(0, 4, n),
        "tenths": lambda: rng.integers(0, 11, n) / 10,
        "fine": lambda: rng.normal(size=n),
        "gappy": lambda: np.append([1.0, 2.0, 5.0], rng.choice([1, 2, 3, 5, np.nan, np.inf, -np.inf], n - 3)),
        "constant": lambda: np.full(n, 7.5),
        "flag": lambda: rng.random(n) < 0.2,
        "job": lambda: np.append("a", rng.choice(np.array(["a", "b", "c", None]), n - 1)),
        "town": lambda: np.char.add("t", rng.integers(0, 60, n).astype(str)),
    }
    features = draw(st.lists(st.sampled_from(list(makers)), min_size=1, max_size=4, unique=True))
    others = {
        "name": rng.permutation(n),
        "sex": np.append("F", rng.choice(np.array(["F", "M", "M", None]), n - 1)),
        "age": rng.choice([20, 21, 50], n),
        "y": np.append(["yes", "no"], rng.choice(np.array(["yes", "no"] * 5 + [None]), n - 2)),
    }
    return pd.DataFrame({**{name: makers[name]() for name in features}, **others}), features


@settings(max_examples=60)
@given(
    frames(),
    st.sampled_from([None, 0, 0.1, 1 / 3, 0.5, 1, 1.2, 2**0.5, 5]),
    st.sampled_from(["features", "features", "original", "transformed"]),
    st.sampled_from([50, 150, 1000]),
    st.data(),
)
def test_everything_equals_brute_force(table, radius, space, block_rows, data):
    frame, features = table
    parts = Cut(frame, data.draw(st.lists(st.integers(0, len(frame)), max_size=3)))
    with (
        blocks_of(block_rows, data.draw(st.booleans()), data.draw(st.booleans())),
        tempfile.TemporaryDirectory() as folder,
    ):
        out = f"{folder}/out.parquet"
        result = fs.individual_fairness(parts, SPEC, radius=radius, space=space, evidence=7, relabel=out)
        written = pd.read_parquet(out)

    used = frame.y.notna().to_numpy()
    spaces = {
        name: oracle.space(frame, features, SPEC.protected, name)[used][:, used]
        for name in (space, "original", "transformed")
    }
    square, good, radius_used = spaces[space], (frame.y[used] == "yes").to_numpy(), result.radius
    assert result.exact
    assert result.rows_used == used.sum()
    assert radius_used == pytest.approx(oracle.default_radius(square) if radius is None else radius)
    assert result.to_dict()["pairs"] == oracle.pairs(square, good, radius_used)
    assert result.consistency == pytest.approx(oracle.consistency(square, good), abs=1e-12)

    relabelled = oracle.relabel(square, good, radius_used)
    assert_array_equal(written.y[used] == "yes", relabelled)
    assert written.y[~used].isna().all()
    pd.testing.assert_frame_equal(written.drop(columns="y"), frame.drop(columns="y"), check_dtype=False)
    moved = np.abs(np.sqrt(spaces["original"]) - np.sqrt(spaces["transformed"]))[np.triu_indices(len(good), 1)].mean()
    changed = (relabelled != good).mean()
    assert dict(result.losses) == pytest.approx({"fairness": moved, "utility": changed, "total": moved + changed})

    wins = oracle.similar(square, radius_used) & good[:, None] & ~good
    check_groups(result, frame[used], wins)
    known, group = (
        frame.sex[used].notna().to_numpy(),
        (frame.sex.fillna("") + frame.age.astype(str))[used].factorize()[0],
    )
    if len(set(group[known])) > 1:
        wins &= (group[:, None] != group) & known[:, None] & known
    assert_allclose([each.distance for each in result.evidence], np.sqrt(np.sort(square[wins])[:7]), atol=1e-12)
    row_of = {name: row for row, name in enumerate(frame.name[used])}
    named = {(row_of[each.favorable.id], row_of[each.unfavorable.id]): each.distance for each in result.evidence}
    assert len(named) == len(result.evidence)
    assert all(wins[pair] and np.isclose(square[pair], distance**2) for pair, distance in named.items())


def check_groups(result, frame, wins):
    def members(values):
        return ((frame.sex.fillna("") == (values["sex"] or "")) & (frame.age == values["age"])).to_numpy()

    assert sum(group.rows for group in result.groups) == len(frame)
    for group in result.groups:
        inside = members(group.values)
        assert (group.favored, group.disfavored) == (wins[inside][:, ~inside].sum(), wins[~inside][:, inside].sum())
        assert group.pairs.mixed == wins[inside[:, None] | inside].sum()
    for pair in result.group_pairs:
        first_wins = wins[members(pair.first)][:, members(pair.second)].sum()
        assert first_wins == (pair.pairs.mixed if pair.first == pair.second else pair.first_favored)
    assert result.within_groups.pairs.total + result.across_groups.pairs.total == result.pairs.total
    assert sum(pair.pairs.total for pair in result.group_pairs) == result.pairs.total
    by_group = sum(group.consistency * group.rows for group in result.groups)
    assert by_group / len(frame) == pytest.approx(result.consistency)


def test_results_are_the_same_for_any_source_order_blocks_and_workers(cluster, tmp_path):
    from pyarrow import csv

    loans = lending_table(6000)
    csv.write_csv(loans, tmp_path / "loans.csv")
    shuffled = loans.take(np.random.default_rng(0).permutation(6000)).select(loans.column_names)
    expected = figures(fs.individual_fairness(loans, LENDING_SPEC, evidence=5))
    assert figures(fs.individual_fairness(tmp_path / "loans.csv", LENDING_SPEC, evidence=5)) == expected
    with blocks_of(2000, cases=True), cluster.client():
        parts = Cut(shuffled, [10, 10, 4000], ordered=False)
        found = fs.individual_fairness(parts, LENDING_SPEC, evidence=5, relabel=tmp_path / "out.parquet")
    assert figures(found) == expected
    assert (
        pd.read_parquet(tmp_path / "out.parquet").repaid != shuffled["repaid"].to_pandas()
    ).sum() == found.relabelled


def test_the_planted_bias_shows_in_who_is_favoured():
    spec = fs.Spec(favorable="yes", protected="sex", privileged="sex=M", exclude=["score", "repaid"])
    shares = []
    for bias in (0, 1):
        sides = fs.individual_fairness(lending_table(20_000, bias=bias, decisions=True), spec, decision="approved")
        shares.append(sides.favored_side["privileged"] / sum(sides.favored_side.values()))
    assert shares[0] == pytest.approx(0.5, abs=0.03)
    assert shares[1] > 0.6


@pytest.mark.parametrize(("radius", "pairs"), [(0.0503, 10_153_369), (0.1003, 155_945_886)])
def test_acs_has_the_pairs_that_scipy_counts(radius, pairs):
    spec = fs.Spec(label="PINCP", favorable=1, protected=["SEX", "RAC1P"])
    result = fs.individual_fairness(shared("acs_income"), spec, radius=radius)
    assert (result.exact, result.pairs.total) == (True, pairs)


@pytest.fixture
def impatient(monkeypatch):
    """Make any table too dear to count exactly."""
    for name in ("EXACT_SECONDS", "EXACT_SECONDS_PER_ENTRY", "SAMPLE_SECONDS"):
        monkeypatch.setattr(estimate, name, 1e-12)
    monkeypatch.setattr(estimate, "FEWEST_QUERIES", 500)


def test_estimates_cover_the_exact_figures(impatient):
    # A fifth of the rows are one person, whom a sample of distinct rows would miss.
    loans = lending_table(3200).drop_columns("applicant_id")
    loans, spec = pa.concat_tables([loans, loans.take([0] * 800)]), fs.Spec(label="repaid", favorable="yes")
    exact = fs.individual_fairness(loans, spec, radius=1.1, exact=True).to_dict()
    assert (exact["exact"], exact["intervals"]) == (True, {})
    truth = {**exact["pairs"], "indfair": exact["indfair"], "consistency": exact["consistency"]}
    truth["utility_loss"] = exact["losses"]["utility"]
    with blocks_of(1500):
        runs = [fs.individual_fairness(loans, spec, radius=1.1, seed=seed) for seed in range(12)]
    assert not any(run.exact for run in runs)
    for name, value in truth.items():
        low, high = np.array([run.intervals[name] for run in runs]).T
        assert ((low <= value) & (value <= high)).sum() >= 9, name
        assert (high - low).mean() < 0.4 * value, name
    assert np.mean([run.indfair for run in runs]) == pytest.approx(truth["indfair"], rel=0.02)
    assert np.mean([run.pairs.mixed for run in runs]) == pytest.approx(truth["mixed"], rel=0.05)
    assert np.mean([run.consistency for run in runs]) == pytest.approx(truth["consistency"], rel=0.02)
    assert "95% interval" in str(runs[0])


def test_an_estimate_does_not_depend_on_the_parts_and_relabelling_stays_exact(impatient, tmp_path):
    loans = lending_table(3000)
    whole, cut = (fs.individual_fairness(Cut(loans, cuts), LENDING_SPEC, evidence=3) for cuts in ([], [7, 2000]))
    assert figures(whole) == figures(cut)
    assert len(whole.evidence) == 3
    written = fs.individual_fairness(loans, LENDING_SPEC, relabel=tmp_path / "out.csv")
    assert list(written.intervals) == ["consistency"]
    assert written.pairs == fs.individual_fairness(loans, LENDING_SPEC, exact=True).pairs


@pytest.mark.parametrize("shape", ["levels", "columns"])
def test_tables_that_defeat_a_tree_give_the_pairs_and_neighbours_of_scikit_learn(shape, impatient):
    rng, n = np.random.default_rng(0), 1500
    numbers = rng.random((n, 60 if shape == "columns" else 2))
    levels = rng.integers(0, [3, 2] if shape == "columns" else [300, 500], (n, 2))
    good = rng.random(n) < numbers[:, 0]
    frame = pd.DataFrame(numbers).rename(columns="x{}".format).assign(zip=levels[:, 0], employer=levels[:, 1], y=good)
    spec = fs.Spec(label="y", favorable=True, categorical=["zip", "employer"])
    with blocks_of(5000 if shape == "columns" else 600):
        result = fs.individual_fairness(frame, spec, exact=True)
        estimated = fs.individual_fairness(frame, spec)
    points = np.hstack([minmax_scale(numbers), OneHotEncoder().fit_transform(levels).toarray() * 0.5**0.5])
    search = NearestNeighbors(algorithm="brute").fit(points)
    distances, nearest = search.kneighbors(n_neighbors=10)
    assert result.radius == pytest.approx(np.median(distances[:, -1]))
    assert result.consistency == pytest.approx(1 - np.abs(good - good[nearest[:, :5]].mean(axis=1)).mean())
    one, other = search.radius_neighbors_graph(radius=result.radius * (1 + 1e-9)).nonzero()
    assert (2 * result.pairs.total, 2 * result.pairs.mixed) == (len(one), (good[one] != good[other]).sum())
    assert not estimated.exact
    assert (estimated.indfair, estimated.consistency) == pytest.approx((result.indfair, result.consistency), abs=0.04)
    assert estimated.pairs.total == pytest.approx(result.pairs.total, rel=0.2)


def test_a_kept_scaling_is_not_moved_by_a_later_outlier():
    first = pd.DataFrame({"x": [0, 1, 2, 10, None], "sex": list("FMFMF"), "y": [1, 0, 1, 0, 1]})
    spec = fs.Spec(label="y", favorable=1, protected="sex")
    before = fs.individual_fairness(first, spec, radius=0.1, space="transformed")
    assert before.to_dict()["scaling"] == {"x": {"low": 0, "high": 10, "median": 1.5}, "sex": {"levels": ["F", "M"]}}
    later = pd.concat([first, pd.DataFrame({"x": [1000], "sex": ["A"], "y": [0]})])
    for scaling in (before.scaling, json.dumps(before.to_dict()["scaling"])):
        after = fs.individual_fairness(later, spec, radius=before.radius, scaling=scaling, space="transformed")
        assert (after.pairs, after.scaling) == (before.pairs, before.scaling)
    assert fs.individual_fairness(later, spec, radius=0.1, space="transformed").pairs != before.pairs


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=30, unique=True))
@settings(max_examples=15)
def test_the_median_is_exact_for_any_magnitudes(values):
    frame = pd.DataFrame({"x": [*values, None], "y": 1})
    result = fs.individual_fairness(Cut(frame, [2]), fs.Spec(label="y", favorable=1))
    ordered = sorted(values)
    assert result.scaling["x"]["median"] == ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2


def test_a_protected_number_with_many_values_is_grouped_by_quartile():
    frame = lending_table(2400).to_pandas()
    result = fs.individual_fairness(
        frame, fs.Spec(label="repaid", favorable="yes", protected="income"), space="original"
    )
    assert [group.rows for group in result.groups] == [600] * 4


def test_groups_past_the_limit_are_pooled_and_the_totals_stay_exact():
    frame = lending_table(3000).to_pandas().assign(clan=lambda rows: rows.applicant_id % 300)
    result = fs.individual_fairness(
        frame, fs.Spec(label="repaid", favorable="yes", protected="clan", categorical="clan")
    )
    assert (len(result.groups), result.groups[-1].values, result.groups[-1].rows) == (
        population.MOST_GROUPS + 1,
        None,
        500,
    )
    plain = fs.individual_fairness(frame, fs.Spec(label="repaid", favorable="yes", exclude="clan"))
    assert (result.pairs, result.consistency) == (plain.pairs, pytest.approx(plain.consistency))
    assert "the smallest groups" in result.to_frame().group.tolist()
