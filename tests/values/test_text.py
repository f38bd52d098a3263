"""Text is read as numbers and times by one rule, whatever holds it."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_connectors.runtime.tasks import compute
from fairast_scale.schema.values import numbers, numbers_and_words
from tests.support import Cut
from tests.values.tables import audit, groups, sizes

SPEC = fs.Spec(label="d", favorable=1, protected="g")


def as_numbers(table, column="x"):
    parts = table.scan([column], lambda snapshot: compute(snapshot.map(numbers, [column], column=column), "Reading"))
    return np.concatenate(parts).tolist()


def days(*moments):
    return [(each - datetime(1970, 1, 1)) / timedelta(1) for each in moments]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", " 12", "-0,5", "1.234"], [1234.5, 12, -0.5, 1234]),
        (["$1,234.50", "(3)", "12%", "NA"], [1234.5, -3, 0.12, np.nan]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["4.125", "3.875"], [4.125, 3.875]),
        (["TRUE", "false", "007"], [1, 0, 7]),
        (["31/01/2024", "01/02/2024"], days(datetime(2024, 1, 31), datetime(2024, 2, 1))),
        (["2024-01-31 18:00-06", "1 Feb 2024 6:00 pm"], days(datetime(2024, 2, 1), datetime(2024, 2, 1, 18))),
    ],
)
def test_every_source_reads_every_spelling(store, cells, values):
    np.testing.assert_array_equal(as_numbers(store({"x": cells})), values)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234", "2.5", "3,5"], {"decimal": ","}, [1.234, 2.5, 3.5]),
        (["01/02/2024"], {"date_format": "%m/%d/%Y"}, days(datetime(2024, 1, 2))),
        (["03/25/58", "03/25/99"], {"first_year": 1930}, days(datetime(1958, 3, 25), datetime(1999, 3, 25))),
    ],
)
def test_every_source_asks_about_an_ambiguous_cell_and_takes_the_option(store, cells, options, values):
    with pytest.raises(fs.InputError, match=rf"'x' holds '{cells[0]}'.*{next(iter(options))}"):
        as_numbers(store({"x": cells}))
    assert as_numbers(store({"x": cells}, **options)) == values


@given(data=st.data(), mark=st.sampled_from(".,"), amounts=st.lists(st.integers(-(10**9), 10**9), max_size=12))
def test_a_column_reads_the_same_in_any_parts(data, mark, amounts):
    """Any one part may hold only cells such as 1.234, which the last part explains."""
    values = [*(each / data.draw(st.sampled_from([1, 1000])) for each in amounts), 1234, 1.234, 0.5]
    cells = [
        f"{each:,.3f}".rstrip("0").rstrip(".").translate({46: mark, 44: ".,".replace(mark, "")}) for each in values
    ]
    cuts = data.draw(st.lists(st.integers(0, len(cells)), max_size=6))
    assert as_numbers(Cut(pa.table({"x": cells}), cuts)) == values


@given(
    moments=st.lists(st.datetimes(datetime(1000, 1, 1)).map(lambda each: each.replace(microsecond=0)), max_size=8),
    day=st.sampled_from(["%d/%m/%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%d"]),
    clock=st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_times_read_back_as_python_wrote_them(moments, day, clock):
    moments = [*moments, datetime(2024, 1, 31)]
    table = Cut(pa.table({"x": [each.strftime(day + clock) for each in moments]}), range(len(moments)))
    assert as_numbers(table) == pytest.approx(days(*moments), abs=1e-6)


def test_workers_ask_for_the_whole_column_too(cluster):
    with cluster.client():
        assert as_numbers(Cut(pa.table({"x": ["1.234", "0,5"]}), [1])) == [1234, 0.5]


def test_a_word_keeps_a_level_of_its_own_beside_the_numbers():
    values, codes, words = numbers_and_words(pa.table({"x": ["80,5", "Exempt", "NA", "exempt ", "Waived"]}), "x")
    np.testing.assert_array_equal(values, [80.5, *[np.nan] * 4])
    assert (codes.tolist(), words) == ([-1, 0, -1, 0, 1], ["exempt", "waived"])


def test_many_numbers_stay_numbers_beside_a_word_but_a_few_do_not(store):
    columns = {
        "ltv": [f"{at}.5" for at in range(99)] + ["Exempt"],
        "pay": [*"abcd", *map(str, range(0, 960, 10))],
        "grade": ["K", "1", "2", "3"] * 25,
    }
    result = fs.profile(store({**columns, "g": ["a", "b"] * 50, "d": [1, 1, 0, 0] * 25}), SPEC)
    found = {name: (each.kind, each.unique, each.missing) for name, each in result.columns.items() if name in columns}
    assert found == {"ltv": ("numerical", 99, 1), "pay": ("numerical", 96, 4), "grade": ("categorical", 4, 0)}
    assert any("in 1 rows a word such as 'exempt'" in note for note in result.notes)


def periods(table, **options):
    return {period for period, _ in groups(audit(table, by="at", **options), ("at", "g"))}


def test_a_time_with_a_zone_falls_in_its_utc_period(store):
    evening = datetime(2024, 1, 31, 20, tzinfo=timezone(timedelta(hours=-5)))
    stored = pa.array([evening.astimezone(UTC)] * 2, pa.timestamp("us", "America/New_York"))
    for cells in (stored, [evening.isoformat()] * 2):
        assert periods(store({"at": cells, "g": ["a", "b"], "d": [1, 0]})) == {"2024-02"}


def test_dates_in_text_are_periods(store):
    table = store({"at": ["31/01/2024", "01/02/2024", "n/a"], "g": ["a", "b", "a"], "d": [1, 0, 1]})
    assert periods(table) == {"2024-01-31", "2024-02-01", None}
    assert periods(table, period="quarter") == {"2024-Q1", None}


def test_a_period_needs_dates(store):
    with pytest.raises(fs.InputError, match="needs dates"):
        periods(store({"at": ["north", "south"], "g": ["a", "b"], "d": [1, 0]}), period="month")


def kept(file, cells, where, **options):
    return file({"id": range(len(cells)), "x": cells}, where=where, **options).to_arrow(["id"])["id"].to_pylist()


@pytest.mark.parametrize(
    ("cells", "where", "ids"),
    [
        (["9", "10,5", "NA"], "x > 9.5", [1]),
        (["1.1", "1.10"], "x = '1.10'", [1]),
        (["1.1", "1.10"], "x = 1.1", [0, 1]),
        (["01234", "91234"], "x LIKE '0%' AND x < 5000", [0]),
        (["123", "45"], "contains(x, '2')", [0]),
        (["9", "10", "?"], "x * 2 > 19 OR x IS NULL", [1, 2]),
        (["TRUE", "false"], "x", [0]),
        (["31/12/1984", "01/02/1985"], "x < '1985-01-01'", [0]),
        (["31/12/1984", "01/02/1985"], "month(x) = 2 OR x = '1984-12-31'", [0, 1]),
        (["70", "Exempt", "90"], "x <> 'Exempt' AND x < 80", [0]),
        (["70", "Exempt", "90"], "x = 'Exempt' OR x < 80", [0, 1]),
        (["70,5", "Exempt", "90"], "TRY_CAST(x AS DOUBLE) < 80", [0]),
        (["Me\u0301tis", "Métis", "Cree"], "x = 'Métis'", [0, 1]),
        (["1234567890123456781", "1234567890123456782"], "x = 1234567890123456782", [1]),
    ],
)
def test_a_condition_reads_text_as_it_compares_it(file, cells, where, ids):
    assert kept(file, cells, where) == ids


@pytest.mark.parametrize("where", ["x < 80", "x BETWEEN 1 AND 80", "x + 1 < 80", "x < id"])
def test_a_condition_names_a_word_among_numbers(file, where):
    with pytest.raises(fs.InputError, match=r"column 'x' as numbers, but it holds 'Exempt'"):
        kept(file, ["70", "Exempt", "90"], where)


def test_many_words_do_not_make_numbers_compare_as_text(file):
    with pytest.raises(fs.InputError, match="holds 'a'"):
        kept(file, ["10", *"abcde"], "x < id")


def test_a_birth_date_is_not_taken_for_one_in_the_future(file):
    born = [f"03/25/{(date.today().year + 30) % 100:02}", "03/25/90"]
    with pytest.raises(fs.InputError, match=rf"'x' holds '{born[0]}'.*first_year"):
        kept(file, born, "x < '1985-01-01'")
    assert kept(file, born, "x < '1985-01-01'", first_year=date.today().year - 99) == [0]


def test_the_rows_that_a_condition_leaves_out_still_show_the_order_of_a_date(file):
    columns = {"at": ["01/02/2024", "01/02/2024", "31/01/2024"], "g": ["a", "b", "c"], "d": [1, 0, 1]}
    result = audit(file(columns, where="g <> 'c'"), by="at")
    assert sizes(result, ("at", "g")) == {("2024-02-01", "a"): 1, ("2024-02-01", "b"): 1}
