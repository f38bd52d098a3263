import csv
import gzip
import io
from datetime import UTC, date, datetime
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_connectors.files import memory
from fairast_connectors.files.delimited import blocks
from fairast_connectors.runtime.tasks import compute
from tests.support import fairast, shared

CLEAN = "name,age,income,good\nAda,36,1234.5,yes\nBo,41,0.25,no\nCy,,20,yes\n"
ROWS = {"name": ["Ada", "Bo", "Cy"], "age": [36, 41, None], "income": [1234.5, 0.25, 20], "good": ["yes", "no", "yes"]}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return fs.read(tmp_path / name, **options)

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MOST_BLOCK_BYTES", 40)


def column(read, cells, **options):
    text = "id;x\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells))
    return read(text, **options).to_arrow(["x"])["x"]


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of separators": CLEAN.replace("\n", "\n,,,\n") + ",,\n",
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Loans, all branches, 2024\n\n" + CLEAN,
    "padded title": "Loans;;;\nExported;today;;\n;;;\n" + SEMICOLONS,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",yes", ', "yes"').replace("1234.5", ' "1,234.5"'),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators on rows only": CLEAN.replace("\n", ",\n").replace("good,", "good"),
    "closing separator on the header only": CLEAN.replace("good", "good,"),
    "question mark": CLEAN.replace(",,", ",?,"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_read_as_the_clean_one(read, text):
    assert read(text).to_arrow().to_pydict() == ROWS


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA", "n/a", "?", "#DIV/0!", ""], [1, None, None, None, None, None]),
        (["1.234,5", "12", "-0,5"], [1234.5, 12.0, -0.5]),
        (["1\xa0234,5 €", "(3,00 €)", "7,5-"], [1234.5, -3.0, -7.5]),
        (["$1,234,567", "-$5", "$-6", "USD 7"], [1234567, -5, -6, 7]),
        (["2.5", "1.234.567"], [2.5, 1234567.0]),
        (["1'234.50", "CHF 2"], [1234.5, 2.0]),
        (["12,5%", "100 %"], [0.125, 1.0]),
        (["1,5E-3", "\N{MINUS SIGN}2"], [0.0015, -2.0]),
        (["+1.5", "1e3", "inf"], [1.5, 1000.0, float("inf")]),
        (["TRUE", "false", ""], [True, False, None]),
        (["yes", "No", "NA"], ["yes", "No", "NA"]),
        (["007", "12"], ["007", "12"]),
        (["1234567890123456", "1"], ["1234567890123456", "1"]),
        (["Zu\u0308rich", "Zürich "], ["Zürich", "Zürich"]),
        (["2024-01-31", "?"], [date(2024, 1, 31), None]),
        (["31/01/2024", "1/2/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/24", "2/1/24"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["01.02.2024"], [date(2024, 2, 1)]),
        (["3 May 2024", "4-Jun-24", "July 5, 2024"], [date(2024, 5, 3), date(2024, 6, 4), date(2024, 7, 5)]),
        (["2024-02-30", "2024-01-01"], ["2024-02-30", "2024-01-01"]),
        (["2024-01-31 10:00", "2024-02-01"], [datetime(2024, 1, 31, 10), datetime(2024, 2, 1)]),
        (["1/31/2024 1:05 PM", "2/1/2024"], [datetime(2024, 1, 31, 13, 5), datetime(2024, 2, 1)]),
        (["2024-01-31T10:00:00+02:00", "2024-01-31 08:00:00 UTC"], [datetime(2024, 1, 31, 8, tzinfo=UTC)] * 2),
    ],
)
def test_cells_take_the_type_that_they_spell(read, cells, values):
    found = column(read, cells).to_pylist()
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


@pytest.mark.parametrize(("last", "kind"), [("2.5", pa.float64()), ("x1", pa.large_string()), ("3", pa.int64())])
def test_the_last_cell_counts_towards_the_type(read, small_blocks, last, kind):
    assert column(read, [*range(100), last]).type == kind


def test_an_ambiguous_number_needs_the_option_or_another_column(read):
    with pytest.raises(fs.InputError, match=r"'x'.*'1\.234'.*decimal"):
        column(read, ["5", "1.234"])
    assert column(read, ["5", "1.234"], decimal=",").to_pylist() == [5, 1234]
    assert column(read, ["5", "1.234"], decimal=".").to_pylist() == [5, 1.234]
    assert read("x;y\n1.234;0,5\n").to_arrow(["x"])["x"].to_pylist() == [1234]
    assert read('x,y\n1.234,"1,234"\n').to_arrow().to_pylist() == [{"x": 1.234, "y": 1234}]


def test_an_ambiguous_date_needs_the_option(read):
    with pytest.raises(fs.InputError, match=r"'x'.*'01/02/2024'.*date_format"):
        column(read, ["01/01/2024", "01/02/2024"])
    assert column(read, ["01/02/2024"], date_format="%m/%d/%Y").to_pylist() == [date(2024, 1, 2)]
    assert column(read, ["01/02/2024 9:00"], date_format="%d/%m/%Y").to_pylist() == [datetime(2024, 2, 1, 9)]
    assert column(read, ["20240201"], date_format="%Y%m%d").to_pylist() == [date(2024, 2, 1)]
    assert read("x,y\n01/02/2024,1\n").to_arrow(["y"]).to_pydict() == {"y": [1]}


def test_a_word_among_numbers_is_named_and_can_be_called_missing(read):
    lines = [f"{'ab'[at % 2]};{at % 3 > 0};{at},5" for at in range(20)]
    loans = read("\n".join(["g;y;x", *lines, "a;True;k.A."]))
    spec = {"label": "y", "favorable": True, "protected": "g"}
    assert any("--missing 'x=k.a.'" in note for note in fs.profile(loans, fs.Spec(**spec)).notes)
    x = fs.profile(loans, fs.Spec(**spec, missing="x=k.A.")).columns["x"]
    assert (x.kind, x.unique, x.missing) == ("numerical", 20, 1)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@given(rows=st.lists(st.tuples(*[st.text('ab,"\n\r', max_size=8).map("x{}x".format)] * 2), min_size=1, max_size=30))
def test_blocks_never_split_a_quoted_cell(read, small_blocks, name, rows):
    text = io.StringIO()
    csv.writer(text).writerows([("a", "b"), *rows])
    content = text.getvalue().encode()
    found = read(gzip.compress(content) if name.endswith("gz") else content, name).to_arrow()
    assert list(zip(*found.to_pydict().values(), strict=True)) == rows


@pytest.mark.parametrize("odd", ["", "\n", ",\n", '"x\ny",0\n'])
def test_rows_are_taken_by_position_whatever_lies_between_them(read, small_blocks, odd):
    loans = read("a,b\n" + "".join(f"r{at}, {at}\n" + odd * (at % 9 == 0) for at in range(60)).strip())

    def every_other(snapshot):
        parts = compute(snapshot.map(pa.Table.to_pylist, ["a", "b"]), "Reading")
        snapshot.part_rows = list(map(len, parts))
        return parts, compute(snapshot.take([np.arange(0, len(each), 2) for each in parts]), "")

    with patch.object(memory, "KEPT_BYTES", 0):
        parts, taken = loans.scan(["a", "b"], every_other)
    assert [each.to_pylist() for each in taken] == [each[::2] for each in parts]


def test_a_quote_inside_a_bare_cell_is_text(read, small_blocks):
    assert read("a,b\n" + '5" disk,"x\ny"\n' * 50).to_arrow().to_pylist() == [{"a": '5" disk', "b": "x\ny"}] * 50


def test_a_large_file_is_read_again_for_every_pass(read, small_blocks, monkeypatch):
    monkeypatch.setattr(memory, "KEPT_BYTES", 0)
    assert column(read, [f"{at},5" for at in range(50)]).to_pylist() == [at + 0.5 for at in range(50)]


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        ("Di,50\n", "has 2 cell"),
        ("Di,5,0,1,no\nEd,1,1,no\n", "has 5 cell"),
        ('Di,50,1,"ye', "opens a quote"),
        ('"Di,50,1,no\nEd,1,1,no\n', "opens a quote"),
        ("Total,,99,\n", "is a row of totals"),
        (CLEAN, "repeats the header"),
        ("\ufeff" + CLEAN, "repeats the header"),
    ],
)
def test_a_broken_row_is_named_by_its_line(read, small_blocks, tail, cause):
    with pytest.raises(fs.InputError, match=rf"Line 67 of .*t\.csv {cause}"):
        read(CLEAN + '\n"two\nlines",1,1,no\n' * 20 + "\n\n" + tail).to_arrow(["age"])


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read):
    with pytest.raises(fs.InputError, match=r"Line 2 .* opens a quote"):
        read(CLEAN.replace("Ada", '"Ada').replace("Cy", '"Cy')).to_arrow()


def test_a_header_that_is_short_of_names_is_not_taken_for_a_title(read):
    with pytest.raises(fs.InputError, match="Line 2"):
        read(CLEAN.replace(",good", "")).to_arrow()


def test_a_row_that_is_blank_only_in_the_columns_read_is_kept(read):
    assert read(CLEAN + ",,,\n").to_arrow(["age"])["age"].to_pylist() == [36, 41, None]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, small_blocks, encoding):
    content = ("a,b\n" + "x,1\n" * 100 + "é,2\n").encode(encoding)
    with pytest.raises(fs.InputError, match="encoding"):
        read(content).to_arrow()
    assert read(content, encoding=encoding).to_arrow()["a"][-2:].to_pylist() == ["x", "é"]


LOANS = "sex,age,income\nF,36,1200.5\nM,41,900\nF,29,2100\nM,58,1750\nF,33,400\n"


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (
            LOANS.replace("income\n", "income\n,years,USD\n"),
            "Line 2 .* units.*'years'.*header_rows=2",
            {"header_rows": 2},
        ),
        (LOANS.replace("income\n", "income\nm/f,[y],$\n"), "Line 2 .* units", {"header_rows": 2}),
        (LOANS.replace("income\n", "income\n,-,-\n"), "Line 2 .* units", {"header_rows": 2}),
        (LOANS.partition("\n")[2], "no header.*'F'.*names", {"names": "sex,age,income"}),
        (LOANS.replace(",", " "), "separated by spaces.*delimiter", {"delimiter": " "}),
        (" " + LOANS.replace(",", "   ").replace("\n", " \n "), "separated by spaces", {"delimiter": "space"}),
    ],
    ids=["units", "units for every column", "dashes", "no header", "spaces", "aligned"],
)
def test_an_unusual_layout_is_named_and_an_option_reads_it(read, text, cause, options):
    clean = read(LOANS).to_arrow()
    with pytest.raises(fs.InputError, match=cause):
        read(text)
    assert read(text, **options).to_arrow() == clean


@pytest.mark.parametrize(
    "text",
    [
        LOANS.replace("sex,age,income", "sex,2023,2024"),
        LOANS.replace("sex,age,income", "0,1,2"),
        LOANS.replace("36,1200.5", "Exempt,Exempt"),
        LOANS.replace("F,36,1200.5", "X,NA,?"),
        "id,ltv\nA1,Exempt\nA2,80\nA3,70\nA4,75\nA5,60\n",
    ],
)
def test_an_ordinary_file_is_not_asked_about(read, text):
    assert len(read(text)) == 5


@pytest.mark.parametrize(
    ("text", "cause"), [(LOANS.replace(",", "~"), "delimiter"), ("Ada,F\nBo,M\nCy,F\nDi,M\n", "no header")]
)
def test_a_column_that_is_not_found_comes_with_the_likely_cause(read, text, cause):
    with pytest.raises(fs.InputError, match=f"no column 'sex'.*{cause}"):
        read(text).to_arrow(["sex"])


def test_a_doubtful_line_is_a_row_when_the_user_says_so(read):
    assert len(read(LOANS.replace("F,36,1200.5", "X,young,low"), header_rows=1)) == 5
    assert read(LOANS.partition("\n")[2], header_rows=0).columns == ("column_1", "column_2", "column_3")
    with pytest.raises(fs.InputError, match="gives 2 names"):
        read(LOANS, names=["a", "b"])


def test_a_column_can_be_read_exactly_as_it_is_stored(read):
    cells = ["+447700900001", "12%", "NA", " 1.10 ", "Zu\u0308rich", None]
    loans = read("id,x\n" + "".join(f"{at},{cell or ''}\n" for at, cell in enumerate(cells)), where="id >= 0")
    names = ["x", loans.stored("x")]
    [rows] = loans.scan(names, lambda snapshot: compute(snapshot.map(lambda rows: rows, names), "Reading"))
    assert rows.column(1).to_pylist() == cells
    assert rows["x"].to_pylist()[3:5] == ["1.10", "Zürich"]


def test_folders_that_look_like_one_number_stay_apart(read, tmp_path):
    for model in ("1.1", "1.10"):
        (tmp_path / f"model={model}").mkdir()
        read(f"a,b\n{model},x\n", f"model={model}/t.csv")
    assert len(fs.read(tmp_path, where="model = '1.10'")) == 1
    assert len(fs.read(tmp_path, where="model > 1")) == 2


def test_unnamed_and_repeated_columns_get_names(read):
    found = read(",a,a,\n0,1,2,3\n")
    assert found.columns == ("row_number", "a", "a.1", "column_4")
    assert found.index_columns == ("row_number",)
    assert "'a.1'" in found.notes[0]


def test_files_of_a_folder_are_matched_by_column_name(read, tmp_path):
    (tmp_path / "year=2024").mkdir()
    read("a,b\n1,x\n", "year=2024/2.csv")
    read("b;c;a\ny;7;2,5\n", "year=2024/10.csv")
    (tmp_path / "year=2024" / "empty.csv").touch()
    found = fs.read(tmp_path)
    assert found.to_arrow().to_pydict() == {"a": [1, 2.5], "b": ["x", "y"], "c": [None, 7], "year": [2024, 2024]}
    assert "'c'" in found.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"g,y\n", "no rows"),
        ("t.csv.gz", gzip.compress(b"g,y\n" + b"a,1\nb,0\n" * 9000)[:-20], "truncated or corrupt"),
        ("t.zip", b"PK\x03\x04", "zip archive"),
    ],
    ids=["empty", "header only", "cut gzip", "archive"],
)
def test_an_unusable_file_exits_2(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    done = fairast("profile", tmp_path / name, "--label", "y", "--favorable", "1", "--protected", "g", expect=2)
    assert cause in done.stderr


@pytest.mark.parametrize("name", ["adult_raw.csv", "compas_thesis.csv"])
def test_public_tables_read_as_pandas_reads_them(name):
    expected = pd.read_csv(shared(name)).rename(columns={"Unnamed: 0": "row_number"})
    expected = expected.map(lambda value: value.strip() if isinstance(value, str) else value)
    pd.testing.assert_frame_equal(fs.read(shared(name)).to_arrow().to_pandas(), expected, check_dtype=False)
