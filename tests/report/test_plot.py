import io

import matplotlib.pyplot as plt
import pytest

import fairast_scale as fs
from fairast_scale.report.document import Document, DotChart, HeatMap, Mark, Point, Scatter, Section, Trend, Waterfall
from fairast_scale.report.plot import draw
from fairast_scale.synthetic import lending_table

FORMULA = r"$\nosuchcommand{$"


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_a_result_plots_its_own_figures():
    result = fs.profile(lending_table(2000), fs.Spec(label="repaid", favorable="yes", protected="sex"))
    [axes] = result.plot().axes
    assert [line.get_xdata()[0] for line in axes.lines] == [group.base_rate for group in result.groups]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["sex=F", "sex=M"]
    with pytest.raises(fs.InputError, match="no chart 'frontier'"):
        result.plot("frontier")


def test_every_kind_of_chart_draws_undefined_values_and_leaves_dollar_signs_as_text():
    marks = [Mark(FORMULA, 0.3, (0.2, None), True), Mark("b", None)]
    points = [Point(FORMULA, 0.1, 0.2), Point("b", 0.3, 0.1, True), Point("c", None, 1)]
    charts = [
        DotChart(FORMULA, marks, 0.8),
        Trend("t", marks, 0.8),
        Waterfall("w", Mark("raw", 0.5), marks, Mark("rest", 0.2, (0.1, 0.3))),
        Scatter("s", FORMULA, "y", points, [(0, 0), (1, 1)], 0.05, step=(points[0], points[1])),
        HeatMap("h", [FORMULA], ["a", FORMULA], [[0.5, None]]),
    ]
    page = draw(Document("", [], [Section("", charts)]))
    page.savefig(io.BytesIO())
    bars = [(bar.get_x(), bar.get_width()) for bar in page.axes[2].patches]
    assert bars == [pytest.approx(bar) for bar in [(0, 0.5), (0.5, -0.3), (0.2, 0), (0, 0.2)]]
