import sys
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest

import fairast_scale as fs
from fairast_connectors.runtime.tasks import compute
from tests.support import fairast_json, shared

HEADER = ["sex", "age", "pay", "hired", "day"]
BODY = [
    ["F", 36, 1200.5, True, date(2024, 1, 31)],
    ["M", 41, 900, False, date(2024, 2, 1)],
    ["F", None, 2100, True, None],
    ["M", 58, 1750, True, date(2024, 3, 1)],
]
ROWS = [dict(zip(HEADER, row, strict=True)) for row in BODY]


@pytest.fixture
def save(tmp_path):
    def save(edit=None, **sheets):
        workbook = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(workbook)
        workbook.save(tmp_path / "staff.xlsx")
        return tmp_path / "staff.xlsx"

    return save


SAVED = {
    "clean": [HEADER, *BODY],
    "titles": [["Staff, 2024"], [], ["Exported", date(2024, 4, 1)], [], HEADER, *BODY],
    "margin": [[], *([None, *row] for row in (HEADER, *BODY))],
    "blank rows": [HEADER, [], *BODY[:2], [" "], *BODY[2:], []],
    "spaces": [[f" {name} " for name in HEADER], *([f"{row[0]} ", *row[1:]] for row in BODY)],
}


@pytest.mark.parametrize("rows", SAVED.values(), ids=SAVED)
def test_sheets_as_people_lay_them_out_read_as_the_clean_one(save, rows):
    assert fs.read(save(Staff=rows)).to_arrow().to_pylist() == ROWS


def test_several_sheets_are_a_question(save):
    path = save(Notes=[["Read me"]], Staff=[HEADER, *BODY])
    with pytest.raises(fs.InputError, match=r"several sheets: 'Notes', 'Staff'.*sheet"):
        fs.read(path)
    with pytest.raises(fs.InputError, match="Did you mean 'Staff'"):
        fs.read(path, sheet="Staf")
    assert fs.read(path, sheet="staff", where="age > 40").to_arrow().to_pylist() == ROWS[1::2]


def test_a_hidden_sheet_is_read_only_by_name(save):
    path = save(lambda book: setattr(book["Lists"], "sheet_state", "hidden"), Lists=[["a"], [1]], Staff=[HEADER, *BODY])
    assert (len(fs.read(path)), len(fs.read(path, sheet="Lists"))) == (4, 1)


def test_a_merged_cell_counts_for_all_of_its_rows(save):
    path = save(lambda book: book["Staff"].merge_cells("A2:A3"), Staff=[HEADER, *BODY])
    assert fs.read(path).compute().sex.tolist() == ["F", "F", "F", "M"]


def test_a_column_of_numbers_and_text_is_read_as_any_text_is(save):
    path = save(
        Staff=[["id", "x", "at"], [1, 1.234, date(2024, 1, 1)], [2, "2,5", datetime(2024, 1, 1, 9)], [3, "n/a"]]
    )
    assert fs.read(path, where="x < 2 OR at > '2024-01-01 08:00'").compute().id.tolist() == [1, 2]
    assert fs.read(path, where="x < 2").compute().id.tolist() == [1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([HEADER, *BODY, ["Total", None, 5950.5]], "Row 6 .* totals"),
        ([HEADER, *BODY, [], ["Source: payroll"]], "Row 7 .* note"),
        ([HEADER, *BODY, HEADER, *BODY], "Row 6 .* repeats the header"),
        ([HEADER, [None, "years", "EUR"], *BODY], "Line 2 .* units"),
        (BODY, "no header"),
        ([], "is empty"),
    ],
)
def test_what_is_no_row_is_named(save, rows, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.read(save(Staff=rows))


def test_cells_can_be_read_exactly_as_they_are_stored(save):
    staff = fs.read(save(Staff=[["code", "pay"], [" 007", 1], ["1.10", 2]]))
    names = ["code", staff.stored("code")]
    [rows] = staff.scan(names, lambda snapshot: compute(snapshot.map(lambda rows: rows, names), "Reading"))
    assert [each.to_pylist() for each in rows.columns] == [["007", "1.10"], [" 007", "1.10"]]


def test_a_damaged_workbook_and_a_missing_reader_are_named(save, monkeypatch):
    path = save(Staff=[HEADER, *BODY])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(fs.InputError, match="cannot be read as a workbook"):
        fs.read(path)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(fs.InputError, match=r"fairast-scale\[excel\]"):
        fs.read(path)


def test_a_workbook_gives_the_profile_of_its_csv_file(tmp_path):
    source = shared("boston_mortgages.csv")
    pd.read_csv(source).to_excel(tmp_path / "loans.xlsx", sheet_name="Loans", index=False)
    found = fairast_json(
        "profile",
        tmp_path / "loans.xlsx",
        "--sheet",
        "Loans",
        "--label",
        "approve",
        "--favorable",
        "1",
        "--protected",
        "race",
    )
    expected = fs.profile(source, fs.Spec(label="approve", favorable=1, protected="race")).to_dict()
    assert (found["columns"], found["groups"]) == (expected["columns"], expected["groups"])
