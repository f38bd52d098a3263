"""Windows and slices pick the same rows from every source."""

import datetime as dt
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors.subsets import OneOf, Subsets, Window

AWKWARD = ["a", "A", "a ", "1.1", "1.10", "o'brien \\", "x' OR '1'='1", "50% :b {c} ?", "é", "e\u0301", "e", None]
FEBRUARY = dt.date(2024, 2, 1), dt.date(2024, 3, 1)
DAYS = [dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2024, 2, 29), dt.date(2024, 3, 1), None]


@pytest.fixture(params=["postgres", "mariadb", "sqlite", "duck", "frame"])
def subsets(request):
    def load(**columns):
        rows = pa.table({"n": range(len(next(iter(columns.values())))), **columns})
        if request.param == "frame":
            return Subsets(rows, where="n >= 0 -- all")
        database = request.getfixturevalue(request.param)
        database.load("narrowed", rows)
        return Subsets(database.url, table="narrowed", where="n >= 0 -- all")

    return load


def picked(source, *conditions):
    return sorted(source.select(*conditions).to_arrow(["n"])["n"].to_pylist())


def test_a_slice_is_its_exact_spelling(subsets):
    source = subsets(Model=AWKWARD)
    for at, value in enumerate(AWKWARD):
        assert picked(source, OneOf("Model", [value])) == [at]
    assert picked(source, OneOf("Model", ["é", "e\u0301", None])) == [8, 9, 11]


def test_a_window_holds_its_first_day_and_not_its_end(subsets):
    late = [day and dt.datetime.combine(day, dt.time(23, 59, 59, 999_999)) for day in DAYS]
    source = subsets(day=DAYS, late=late, text=[day and str(day) for day in DAYS])
    for column in ("day", "late", "text"):
        assert picked(source, Window(column, *FEBRUARY, ZoneInfo("Asia/Tokyo"))) == [1, 2]
    assert picked(source, Window("day", *FEBRUARY), OneOf("n", [0, 2])) == [2]
    with pytest.raises(fs.InputError, match="A window needs dates"):
        source.select(Window("n", *FEBRUARY))
