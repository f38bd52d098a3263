import gc
from contextlib import contextmanager
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors.runtime.tasks import compute
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.support import Cluster, Cut

LOANS = lending_table(1000)


def test_every_kind_of_frame_gives_one_profile(small_parts):
    frame = LOANS.to_pandas()
    partitioned = dd.from_pandas(frame, npartitions=7)
    frames = [frame, frame.astype(object), frame.convert_dtypes(), frame.astype("category")]
    expected = fs.profile(LOANS, LENDING_SPEC)
    for source in (*frames, partitioned, partitioned.shuffle("age"), partitioned.astype({"sex": "category"})):
        assert fs.profile(source, LENDING_SPEC) == expected


def test_odd_columns_are_read_and_the_frame_is_left_alone():
    columns = [
        (0, [1, "a", None]),
        ("x", [Decimal("1.5"), None, Decimal(2)]),
        ("x", [2**70, 1, 2]),
        (("a", "b"), pd.arrays.SparseArray([0.0, np.nan, 1.0])),
        ("band", pd.cut([1, 5, 9], [0, 4, 10])),
        ("tags", [[1], [], None]),
    ]
    frame = pd.DataFrame(dict(enumerate(values for _, values in columns))).set_axis([7, 7, 3])
    frame.columns = [name for name, _ in columns]
    before = frame.copy()
    table = fs.read(frame)
    assert table.to_arrow().to_pydict() == {
        "0": ["1", "a", None],
        "x": [Decimal("1.5"), None, Decimal(2)],
        "x.1": [str(2**70), "1", "2"],
        "a.b": [0, None, 1],
        "band": ["(0, 4]", "(4, 10]", "(4, 10]"],
    }
    assert "'x.1'" in table.notes[0] and "'tags'" in table.notes[1]
    pd.testing.assert_frame_equal(frame, before)


def test_a_named_index_is_an_identifier():
    frame = pd.DataFrame({"x": [1, 2]}, index=pd.Index(["p", "q"], name="person"))
    for source in (frame, dd.from_pandas(frame, npartitions=2), pa.Table.from_pandas(frame)):
        table = fs.read(source)
        assert table.index_columns == ("person",)
        assert table.to_arrow().to_pydict() == {"x": [1, 2], "person": ["p", "q"]}


def test_a_dask_frame_that_misstates_a_type_is_refused():
    frame = dd.from_pandas(pd.DataFrame({"x": [1, 2]})).map_partitions(lambda part: part / 4, meta={"x": int})
    with pytest.raises(fs.InputError, match="declares column 'x' as int64"):
        fs.read(frame).to_arrow()


def test_a_table_in_memory_survives_a_lost_worker(small_parts):
    with Cluster() as cluster, cluster.client() as client, fs.read(LOANS).open(["age"]) as snapshot:
        assert all(client.has_what().values())
        cluster.workers[0].kill()
        parts = compute(snapshot.map(pa.Table.to_pydict, ["age"]), "Reading")
        assert [age for part in parts for age in part["age"]] == LOANS["age"].to_pylist()


class Watched(Cut):
    is_open = False

    @contextmanager
    def open(self, columns):
        with super().open(columns) as snapshot:
            self.is_open = True
            yield snapshot
            self.is_open = False


def test_to_dask_holds_the_snapshot_while_a_derived_frame_lives():
    table = Watched(LOANS, [300, 300])
    assert len(table) == 1000
    ages = table.to_dask().age + 1
    gc.collect()
    assert table.is_open
    assert ages.compute().tolist() == (LOANS.to_pandas().age + 1).tolist()
    del ages
    gc.collect()
    assert not table.is_open
