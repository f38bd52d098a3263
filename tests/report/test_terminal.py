import io

import pytest
from rich.console import Console

from fairast_scale.report.document import Document, Grid, Section, number, percent
from fairast_scale.report.terminal import show


def test_a_wide_table_keeps_rows_on_one_line_and_words_whole_at_80_columns():
    header = ["Sex", "Region", *(f"Unfavourable figure {at}" for at in range(7))]
    rows = [[sex, "North", *(f"{sex}{at} [0.59, 0.66]" for at in range(7))] for sex in "FM"]
    text = io.StringIO()
    console = Console(file=text, width=80, force_terminal=True, color_system=None)
    show(Document("Title", [], [Section("Table", [Grid(header, rows, labels=2)])]), console)
    lines = text.getvalue().splitlines()
    assert max(map(len, lines)) <= 80
    assert text.getvalue().count("Unfavourable") == 7
    for sex, region, *cells in rows:
        own = [line for line in lines if line.split()[:2] == [sex, region]]
        assert all(any(cell in line for line in own) for cell in cells)


@pytest.mark.parametrize(("value", "shown"), [(0.79996, "0.79996"), (0.8, "0.80"), (0.8004, "0.8004"), (0.71, "0.71")])
def test_a_figure_is_not_rounded_onto_its_limit(value, shown):
    assert number(value, 2, limit=0.8) == shown


def test_a_percentage_is_not_rounded_onto_its_limit():
    assert percent(-0.0503, limit=0.05) == "-5.03%"
