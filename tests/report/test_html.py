"""Reports in a real browser."""

import itertools
import math
import shutil

import pytest
from playwright.sync_api import sync_playwright

import fairast_scale as fs
from fairast_scale.report.document import (
    Bullets,
    Document,
    DotChart,
    Grid,
    HeatMap,
    Mark,
    Point,
    Scatter,
    Section,
    Trend,
    number,
    percent,
)
from fairast_scale.report.html import render, render_fragment
from fairast_scale.synthetic import lending_table
from tests.support import need

LOANS = lending_table(2000, decisions=True)
PLAIN_LOANS = LOANS.drop_columns(["score", "approved"])
SPEC = fs.Spec(label="repaid", favorable="yes", protected=["sex", "ethnicity"])
BY_SEX = fs.Spec(label="repaid", favorable="yes", protected="sex")
MARKUP = '"><img src=x onerror=console.error(1)></svg></style><script>console.error(2)</script>{{ 7*7 }}'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium is not installed (Debian: chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Open HTML from a file, and fail the test if the page asks for anything else or logs anything."""
    page, file, complaints = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: request.url == file.as_uri() or complaints.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def open_html(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_html
    page.close()
    assert complaints == []


def document_of(*blocks, text="A report"):
    return Document(text, [text], [Section(text, blocks)])


def boxes(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(each => each.getBoundingClientRect().toJSON())")


def spills_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def _audit():
    result = fs.audit(LOANS, SPEC, score="score", cutoff=0.5, control="credit_score", by="homeowner")
    women = result.tables[0].groups[0]
    return result, [percent(women.selection_rate), percent(women.tpr), number(women.score["auc"])], ".fa-heat"


def _ll144():
    result = fs.audit(LOANS, SPEC, score="score", preset="ll144")
    return result, [number(result.tables[2].groups[0].impact_ratio), "independent auditor"], ".fa-dots"


def _profile():
    result = fs.profile(LOANS, SPEC)
    return result, [number(result.disparate_impact)], ".fa-dots"


def _individual():
    result = fs.individual_fairness(PLAIN_LOANS, BY_SEX)
    return result, [number(result.to_dict()["indfair"])], ".fa-dots"


def _recommend():
    result = fs.recommend(PLAIN_LOANS, BY_SEX, measure="SP")
    return result, [percent(result.to_dict()["baseline"]["measures"]["balanced_accuracy"])], ".fa-plot"


def _compare():
    result = fs.compare(PLAIN_LOANS, BY_SEX, measure="EO", algorithm=["Rew", "ROC"], runs=2)
    return result, [percent(each["mean"]["EO"]) for each in result.to_dict()["results"]], ".fa-plot"


def _mitigate():
    result = fs.mitigate(PLAIN_LOANS, BY_SEX, measure="EO", algorithm="Rew")
    return result, ["Reweighing"], ".fa-dots"


@pytest.mark.parametrize("make", [_audit, _ll144, _profile, _individual, _recommend, _compare, _mitigate])
def test_each_kind_of_report_shows_its_findings_charts_and_numbers(show, make):
    result, figures, chart = make()
    page = show(result.to_html())
    text = page.inner_text("body")
    assert page.inner_text(".fa-findings p") == result.document().findings[0]
    assert [each for each in (*figures, "2,000 rows in the source", fs.__version__) if each not in text] == []
    assert page.locator(chart).first.is_visible()
    assert not spills_sideways(page)


def test_a_mark_is_drawn_at_its_value_and_a_flag_changes_its_shape(show):
    marks = [Mark("a", 0.2, (0.1, 0.4)), Mark("b", 0.6, flagged=True)]
    page = show(render(document_of(DotChart("Rates", marks, shares=True))))
    ticks = dict(zip(page.locator(".fa-tick").all_text_contents(), boxes(page, ".fa-tick"), strict=True))

    def middle(box):
        return pytest.approx(box["x"] + box["width"] / 2, abs=1.5)

    assert [box["x"] + box["width"] / 2 for box in boxes(page, ".fa-marker circle, .fa-marker path")] == [
        middle(ticks["20%"]),
        middle(ticks["60%"]),
    ]
    [span] = boxes(page, ".fa-span")
    assert (span["left"], span["right"]) == (middle(ticks["10%"]), middle(ticks["40%"]))
    assert page.locator(".fa-marker path").count() == 1


def test_markup_in_any_text_stays_text(show):
    blocks = [
        MARKUP,
        Bullets([MARKUP]),
        Grid([MARKUP], [[MARKUP]]),
        DotChart(MARKUP, [Mark(MARKUP, 1)]),
        Trend(MARKUP, [Mark(MARKUP, 1), Mark(MARKUP, None)]),
        Scatter(MARKUP, MARKUP, MARKUP, [Point(MARKUP, 1, 1), Point(MARKUP, None, 1)]),
        HeatMap(MARKUP, [MARKUP], [MARKUP], [[1]], captions=[[MARKUP]]),
    ]
    page = show(render(document_of(*blocks, text=MARKUP)))
    assert page.locator("img, script").count() == 0
    assert page.title() == page.inner_text("h1") == page.inner_text(".fa-grid td") == MARKUP


@pytest.mark.parametrize("value", [None, math.nan, math.inf, 0, -3.5, 1e-15, 1e12])
def test_charts_survive_undefined_extreme_and_no_values(show, value):
    marks = [Mark("a", value, (value, None)), Mark("b", value)]
    blocks = [chart("Chart", each, value) for chart in (DotChart, Trend) for each in (marks, [])]
    blocks += [Scatter("Chart", "x", "y", each, x_limit=value) for each in ([Point("a", value, value)], [])]
    page = show(render(document_of(*blocks, HeatMap("Chart", ["a"], ["b"], [[value]]), HeatMap("Chart", [], [], []))))
    assert page.locator("figure").count() == 8
    assert page.locator(".fa-marker").count() == (5 if value is not None and math.isfinite(value) else 0)


def test_five_hundred_long_labels_fit_the_page(show):
    names = [f"{at} " + "long" * 60 for at in range(500)]
    chart = DotChart("Rates", [Mark(name, at / 500) for at, name in enumerate(names)])
    page = show(render(document_of(chart, Grid(["Group"], [[name] for name in names]), text=names[0])))
    assert page.locator(".fa-marker").count() == 500
    assert not spills_sideways(page)


def test_the_labels_of_points_in_one_place_do_not_overlap(show):
    points = [Point(f"Equalized Odds Post-processor {at}", 0.01, 0.8) for at in range(18)] + [Point("far", 0.3, 0.5)]
    labels = boxes(show(render(document_of(Scatter("Candidates", "gap", "utility", points)))), ".fa-name")
    assert len(labels) == len(points)
    for one, other in itertools.combinations(labels, 2):
        apart = abs(one["y"] - other["y"]) >= 0.9 * one["height"]
        assert apart or one["right"] <= other["left"] or other["right"] <= one["left"]


def test_a_printed_audit_loses_no_column(show):
    page = show(_audit()[0].to_html())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins.
    assert not spills_sideways(page)


def test_a_notebook_view_styles_nothing_around_it(show):
    around = (
        "<!DOCTYPE html><h1>a</h1><p>b</p><table><tr><td>c</td></tr></table><figure><svg><text>d</text></svg></figure>"
    )
    styles = """all => all.map(each => ["color", "font", "margin", "padding", "border", "background", "fill"]
        .map(name => getComputedStyle(each)[name]))"""
    outside = "*:not(head, head *, .fairast-report, .fairast-report *)"
    before = show(around).eval_on_selector_all(outside, styles)
    page = show(around + render_fragment(_profile()[0].document()))
    assert page.eval_on_selector_all(outside, styles) == before
    assert page.locator(".fairast-report .fa-dots").is_visible()
