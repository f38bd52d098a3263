"""A profile that a warehouse works out is the profile of the rows."""

from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate import source_summary

N = 120
SPEC = fs.Spec(label="y", favorable=1, protected="g", missing="code=-9")
PUSHED = {
    "g": ["F", "m ", "M", None],
    "y": [1, 0, 0],
    "key": list(range(N)),
    "income": [1.5, 2.25, None, -0.0, 0.0, 7.0],
    "price": [Decimal("1.10"), Decimal("2.50"), None],
    "flag": [True, False, None],
    "day": [date(2024, 1, 31), date(2023, 5, 1), date(2022, 1, 1)],
    "seen": [datetime(2024, 1, 31, 9), None],
    "ltv": ["80,5", "NA", "70", "70,0", "1.234,5"],
    "town": ["Métis", "Me\u0301tis", "métis", "?", "NA", "12"],
    "nothing": pa.array([None], pa.int32()),
}
READ = {
    "ratio": [0.5, np.nan, np.inf, 2.0],
    "code": [1, 2, 3, -9],
    "position": [float(each) for each in range(N)],
    "email": [f"p{each}@example.com" for each in range(N)],
}


@pytest.mark.parametrize(("palettes", "read"), [(PUSHED, set()), ({**PUSHED, **READ}, {"g", "y", *READ})])
def test_only_the_columns_that_a_warehouse_cannot_summarise_exactly_are_read(tmp_path, monkeypatch, palettes, read):
    rows = pa.table({name: pa.array(each).take(np.arange(N) % len(each)) for name, each in palettes.items()})
    spec = SPEC if read else fs.Spec(label="y", favorable=1, protected="g")
    expected = fs.profile(rows, spec).to_dict()
    with duckdb.connect(tmp_path / "t.duckdb") as database:
        database.from_arrow(rows).create("t")

    moved, original = set(), Snapshot.map

    def watched(snapshot, function, columns, *each, **settings):
        moved.update(columns)
        return original(snapshot, function, columns, *each, **settings)

    monkeypatch.setattr(Snapshot, "map", watched)
    monkeypatch.setattr(source_summary, "MOST_VALUES", 50)
    table = fs.read(tmp_path / "t.duckdb", table="t")
    # DuckDB runs in this process, so it is as a rule simply read.
    monkeypatch.setitem(vars(table.database.dialect), "counts_distinct", True)
    found = fs.profile(table, spec).to_dict()
    assert {**found, "source": None} == {**expected, "source": None}
    assert moved == read
