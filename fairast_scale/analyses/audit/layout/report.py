"""The layout of an audit: the findings in plain words, then the tables behind them."""

from collections.abc import Callable, Iterator

from fairast_scale.analyses.audit.layout import amounts, controls, ll144, pay_gap, rates, search
from fairast_scale.analyses.audit.layout.common import Entry, TableView, heading
from fairast_scale.analyses.audit.layout.findings import findings
from fairast_scale.analyses.audit.layout.guide import guide
from fairast_scale.analyses.audit.layout.stored import completed
from fairast_scale.analyses.drivers.layout import driver_findings, driver_sections
from fairast_scale.report.document import Block, Document, Section, closing_sections

Blocks = Callable[[TableView, Entry], list[Block]]


def lay_out(result: Entry) -> Document:
    result = completed(result)
    if result["ll144"]:
        return ll144.lay_out(result)
    if result["pay_gap"]:
        return pay_gap.lay_out(result)
    sections = [section for section in _sections(result) if section.blocks]
    model = result["settings"].get("using")
    return Document(
        f"Audit of {model} on {result['source']}"
        if model
        else f"Audit of {result['audited']['column']} in {result['source']}",
        [*findings(result), *driver_findings(result)],
        [*sections, *guide(result, sections), *closing_sections(result)],
    )


def _sections(result: Entry) -> Iterator[Section]:
    """Past the first topic, the terminal leaves out intersections that show no disparity in it."""
    views, has = [TableView(table) for table in result["tables"]], result["tables"][0]["groups"][0]

    def of_tables(
        title: str, blocks: Blocks, measures: tuple[str, ...] = (), detail: bool = False
    ) -> Iterator[Section]:
        for view in views:
            flagged = any(each["measure"].startswith(measures) for each in view.table["disparities"])
            hidden = detail or (len(view.table["by"]) > 1 and not flagged and measures != ("",))
            yield Section(f"{title} {heading(view.table)}", blocks(view, result), detail=hidden)

    if has["amount"]:
        yield from of_tables("Means", amounts.means, ("",))
        yield from of_tables("Quartiles", amounts.quartiles)
    else:
        yield from of_tables("Favourable outcomes", rates.outcomes, ("",))
    if has["stages"]:
        yield from of_tables("Stages", rates.stages, ("stage",))
    if has["control"]:
        yield from of_tables("Like for like,", controls.like_for_like, ("adjusted",))
        yield from of_tables("Where the gap comes from,", controls.sources)
    if has["label_coverage"]:
        yield from of_tables("Error rates", rates.errors, ("tpr", "fpr", "ppv", "equalized"))
    if has["score"]:
        yield from of_tables("Scores", rates.scores)
    yield from driver_sections(result)
    yield from search.sections(result)
    yield from of_tables("Intervals and tests", amounts.tests if has["amount"] else rates.tests, detail=True)
    if has["control"]:
        yield from of_tables("Like-for-like tests", controls.tests, detail=True)
    if has["label_coverage"]:
        yield from of_tables("Intervals of error rates", rates.error_intervals, detail=True)
