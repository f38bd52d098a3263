"""Windows and slices pick the same rows from every source, and a database's slices share their statements."""

import datetime as dt
from contextlib import closing
from operator import methodcaller
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fairast_scale as fs
from fairast_connectors.sql import slices as sql_slices
from fairast_connectors.sql.dry_run import dry_run
from fairast_connectors.subsets import OneOf, Slice, Subsets, Window
from fairast_scale.synthetic import lending_table
from tests.audit.frames import assert_close
from tests.databases.conftest import NATIVE, WAREHOUSES
from tests.databases.engines import change
from tests.support import Cut

KNOWN = [*NATIVE, *WAREHOUSES, "frame"]
AWKWARD = ["a", "A", "a ", "1.1", "1.10", "o'brien \\", "x' OR '1'='1", "50% :b {c} ?", "a\nb", "东", "e", None]
ACCENTED = ["\u00e9", "e\u0301"]
FEBRUARY = dt.date(2024, 2, 1), dt.date(2024, 3, 1)
DAYS = [dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2024, 2, 29), dt.date(2024, 3, 1), None]
LOANS = lending_table(2_400, decisions=True)
SPEC = fs.Spec(label="repaid", favorable="yes", protected="ethnicity")


@pytest.fixture(params=[*KNOWN, "generic_mariadb"])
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
    source = subsets(model=[*AWKWARD, *ACCENTED])
    for at, value in enumerate(AWKWARD):
        assert picked(source, OneOf("model", [value])) == [at]
    assert picked(source, OneOf("model", [*ACCENTED, None])) == [11, 12, 13]


@pytest.mark.parametrize("subsets", KNOWN, indirect=True)
def test_a_slice_may_be_of_any_type(subsets):
    source = subsets(
        whole=[-1, 2], real=[0.1, 0.3], single=pa.array([0.7, 0.1], pa.float32()), flag=[True, False], day=DAYS[:2]
    )
    for column, [first, _] in source.whole.to_arrow().sort_by("n").to_pydict().items():
        assert picked(source, OneOf(column, [first])) == [0], column
        source.check(Window("day", *FEBRUARY), for_each=column)


def test_a_window_holds_its_first_day_and_not_its_end(subsets):
    late = [day and dt.datetime.combine(day, dt.time(23, 59, 59, 999_999)) for day in DAYS]
    source = subsets(day=DAYS, late=late, text=[day and str(day) for day in DAYS])
    assert picked(source, Window("late", *FEBRUARY)) == [1, 2]
    for column in ("day", "text"):
        assert picked(source, Window(column, *FEBRUARY, ZoneInfo("Asia/Tokyo"))) == [1, 2]
    assert picked(source, Window("day", *FEBRUARY), OneOf("n", [0, 2])) == [2]
    with pytest.raises(fs.InputError, match="A window needs dates"):
        source.check(Window("n", *FEBRUARY))


@pytest.mark.parametrize("subsets", KNOWN, indirect=True)
def test_a_time_with_a_zone_is_cut_at_the_windows_midnight(subsets):
    edges = [dt.datetime(2024, month, 1, 5, tzinfo=dt.UTC) for month in (2, 3)]
    source = subsets(seen=[edge - dt.timedelta(microseconds=before) for edge in edges for before in (1, 0)])
    assert picked(source, Window("seen", *FEBRUARY, ZoneInfo("America/New_York"))) == [1, 2]


def sliced(database, column):
    source, sizes = Subsets(database.url, table="sliced"), LOANS[column].value_counts().to_pylist()
    slices = source.slices(column, [Slice([each["values"]], each["counts"]) for each in sizes])
    return closing(slices), [LOANS.filter(pc.field(column) == each["values"]) for each in sizes]


def scans(fetched):
    return [sql for sql, _ in fetched if "LIMIT 100000" not in sql.replace("LIMIT 1000001", "")]


@pytest.mark.parametrize("small_rows", [10**5, 0], ids=["small", "large"])
def test_all_slices_are_counted_by_one_statement(counting, fetched, monkeypatch, small_rows):
    monkeypatch.setattr(sql_slices, "SMALL_ROWS", small_rows)
    counting.load("sliced", LOANS)
    opened, expected = sliced(counting, "purpose")
    with opened as slices:
        for at, rows in enumerate(expected):
            ours, local = (fs.audit(each, SPEC, decision="approved", search=False) for each in (slices.table(at), rows))
            assert_close(ours.to_dict()["tables"], local.to_dict()["tables"])
    assert len(expected) > 3
    assert len(scans(fetched)) == 1


@pytest.mark.parametrize("options", [{"decision": "approved"}, {"score": "score", "cutoff": 0.5}])
def test_small_slices_that_need_rows_are_read_together(known, fetched, options):
    known.load("sliced", LOANS)
    opened, expected = sliced(known, "purpose")
    with opened as slices:
        for at, rows in enumerate(expected):
            sources = slices.table(at), Cut(rows, ordered=False)
            ours, local = (fs.audit(each, SPEC, **options).to_dict() for each in sources)
            assert_close(ours["tables"], local["tables"])
            assert ours["searched_rows"] == len(rows)
    assert len(scans(fetched)) <= 3


def test_large_slices_are_sampled_by_one_statement(counting, fetched, monkeypatch):
    monkeypatch.setattr(sql_slices, "SMALL_ROWS", 0)
    counting.load("sliced", LOANS)
    opened, expected = sliced(counting, "sex")
    with opened as slices:
        for at, rows in enumerate(expected):
            drawn = slices.table(at).scan(LOANS.column_names, methodcaller("sample", 300 / len(rows), 1))
            assert len(drawn) == pytest.approx(300, rel=0.2)
            assert set(drawn["applicant_id"].to_pylist()) <= set(rows["applicant_id"].to_pylist())
    assert len([sql for sql, n_rows in fetched if n_rows > 100]) == 1


@pytest.mark.parametrize("small_rows", [10**5, 0], ids=["small", "large"])
def test_a_slice_is_of_one_state_though_its_counts_were_taken_earlier(writable, monkeypatch, small_rows):
    monkeypatch.setattr(sql_slices, "SMALL_ROWS", small_rows)
    writable.load("sliced", LOANS)
    opened, _ = sliced(writable, "sex")
    with opened as slices:
        fs.audit(slices.table(0), SPEC, decision="approved")
        change(writable, "sliced", LOANS[:1_000])
        result = fs.audit(slices.table(1), SPEC, decision="approved").to_dict()
    assert result["searched_rows"] == result["rows"]


def test_a_dry_run_prints_the_statements_and_runs_none(known, fetched):
    known.load("sliced", LOANS)
    table = Subsets(known.url, table="sliced").select(OneOf("purpose", ["car"]))
    with dry_run() as statements:
        fs.audit(table, SPEC, decision="approved")
        pytest.fail("the audit went on without an answer")
    assert not fetched
    assert all("'car'" in each for each in statements)
    assert any("GROUP BY" in each for each in statements) != known.url.startswith("sqlite")
    for each in statements:
        assert known.execute(each.partition("\n")[2].rstrip(";")) is not None


def test_a_date_in_text_that_would_fall_in_no_window_is_named(known):
    known.load("dated", pa.table({"n": range(4), "day": ["2024-02-01", "", None, "31/01/2024"]}))
    assert picked(Subsets(known.url, table="dated", where="n < 3"), Window("day", *FEBRUARY)) == [0]
    with pytest.raises(fs.InputError, match="column 'day' has '31/01/2024'"):
        Subsets(known.url, table="dated").select(Window("day", *FEBRUARY))
