import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_connectors.runtime.tasks import compute
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.schema.features import Feature
from fairast_scale.schema.hashing import hash_column
from fairast_scale.schema.levels import LevelReader
from fairast_scale.training.labelled import LabelledReader
from fairast_scale.training.row_keys import plan_keys
from fairast_scale.training.splits import Splitter, stratified_order
from tests.support import Cut


def split(frame, cuts=(), ordered=True, most=10**6, identifier=None):
    table, spec = Cut(frame, cuts, ordered), fs.Spec(label="y", favorable=1, protected="g", id=identifier, feature="x")
    with table.open(table.columns) as snapshot:
        summary = LabelSummary.take(table, snapshot, spec)
        keys, contexts = plan_keys(table, snapshot, summary)
        reader = LabelledReader([Feature(LevelReader("x"), True)], summary.groups, summary.label)
        return compute([Splitter(reader, keys, summary.counts.ravel(), most).draw(snapshot, contexts, 0)], "")[0]


def sorted_by_label(sizes):
    cells = [(g, y) for y in (0, 1) for g in "ab"]
    rows = [cell for cell, size in zip(cells, sizes, strict=True) for _ in range(size)]
    return pd.DataFrame(rows, columns=["g", "y"]).assign(x=lambda frame: np.arange(len(frame)) * 1.0)


@given(sizes=st.lists(st.integers(2, 200), min_size=4, max_size=4), cuts=st.lists(st.integers(0, 800), max_size=15))
def test_every_stratum_is_split_70_30_and_no_row_is_on_both_sides(sizes, cuts):
    frame = sorted_by_label(sizes)
    drawn = split(frame, [min(cut, len(frame)) for cut in cuts])
    training, test = (each.features["x"].to_numpy() for each in (drawn.pool, drawn.test_sample))
    assert sorted([*training, *test]) == frame.x.tolist()
    assert (
        frame.loc[training.astype(int)].groupby(["y", "g"]).size().tolist() == np.round(0.7 * np.array(sizes)).tolist()
    )
    assert training.tolist() == split(frame).pool.features["x"].to_pylist()


def test_identical_rows_of_an_unordered_table_fall_on_both_sides():
    drawn = split(sorted_by_label([500] * 4).assign(x=1.0), range(0, 2000, 130), ordered=False)
    assert np.bincount(drawn.pool.stratum).tolist() == [350] * 4
    assert len({*drawn.pool.key, *drawn.test_sample.key}) == 2000


def test_one_persons_rows_stay_on_one_side():
    frame = sorted_by_label([500] * 4).assign(x=np.arange(2000) % 400 * 1.0, person=np.arange(2000) % 400)
    drawn = split(frame, [700], identifier="person")
    assert not set(drawn.pool.features["x"].to_pylist()) & set(drawn.test_sample.features["x"].to_pylist())
    assert len(drawn.pool) + len(drawn.test_sample) == 2000 and len(drawn.pool) == pytest.approx(1400, abs=120)


def test_a_large_table_is_sampled_in_proportion_and_still_tested_on_30_percent():
    drawn = split(sorted_by_label([20_000, 10_000, 9_900, 100]), [5000, 30_000], most=2800)
    assert np.bincount(drawn.pool.stratum).tolist() == pytest.approx([1400, 693, 700, 7], abs=1)
    assert len(drawn.test_sample) == pytest.approx(12_000, rel=0.03)
    assert not set(drawn.pool.key) & set(drawn.test_sample.key)
    sample = drawn.pool.stratum[stratified_order(drawn.pool, 0, 0)[:400]]
    assert np.bincount(sample).tolist() == pytest.approx([200, 99, 100, 1], abs=1)


def test_an_identifier_hashes_by_value_whatever_its_type():
    table = Cut(pd.DataFrame({"a": [7, 8], "b": [7.0, 8.0], "c": ["7", " 8"], "long": [2**62, 2**62 + 1]})).rows
    assert hash_column(table, "a").tolist() == hash_column(table, "b").tolist() == hash_column(table, "c").tolist()
    assert len(set(hash_column(table, "long"))) == 2


def test_hexadecimal_identifiers_do_not_collide_as_numbers():
    table = Cut(pd.DataFrame({"id": ["12e34567", "98e76543", "1e2", "100", "0e11", "0e12"]})).rows
    assert len(set(hash_column(table, "id"))) == 6
