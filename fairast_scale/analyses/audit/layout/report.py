"""The layout of an audit: the findings in plain words, then the tables behind them."""

from collections.abc import Callable, Iterator

from fairast_scale.analyses.audit.layout import amounts, controls, ll144, pay_gap, rates, search
from fairast_scale.analyses.audit.layout.common import Entry, TableView, heading
from fairast_scale.analyses.audit.layout.findings import findings
from fairast_scale.analyses.audit.layout.gap import ADJUSTED
from fairast_scale.analyses.audit.layout.guide import guide
from fairast_scale.analyses.audit.layout.stored import completed
from fairast_scale.analyses.audit.options import COMPLEMENTS, EQUALIZED_ODDS, STAGE_RATIO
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
    audited = f"{model} on" if model else f"{result['audited']['column']} in"
    return Document(
        f"Audit of {audited} {result['source']}",
        [*findings(result), *driver_findings(result)],
        [*sections, *guide(result, sections), *closing_sections(result)],
    )


def _always(table: Entry) -> bool:
    return True


def _never(table: Entry) -> bool:
    return False


def _showing(*measures: str) -> Callable[[Entry], bool]:
    """Accept a table of one column, and an intersection that has a disparity in one of the measures."""
    return lambda table: (
        len(table["by"]) == 1 or any(each["measure"].startswith(measures) for each in table["disparities"])
    )


def _sections(result: Entry) -> Iterator[Section]:
    views, has = [TableView(table) for table in result["tables"]], result["tables"][0]["groups"][0]

    def of_tables(title: str, blocks: Blocks, in_terminal: Callable[[Entry], bool]) -> Iterator[Section]:
        for view in views:
            yield Section(f"{title} {heading(view.table)}", blocks(view, result), detail=not in_terminal(view.table))

    if has["amount"]:
        yield from of_tables("Means", amounts.means, _always)
        yield from of_tables("Quartiles", amounts.quartiles, _showing())
    else:
        yield from of_tables("Favourable outcomes", rates.outcomes, _always)
    if has["stages"]:
        yield from of_tables("Stages", rates.stages, _showing(STAGE_RATIO))
    if has["control"]:
        yield from of_tables("Like for like,", controls.like_for_like, _showing(ADJUSTED))
        yield from of_tables("Where the gap comes from,", controls.sources, _showing())
    if has["label_coverage"]:
        yield from of_tables("Error rates", rates.errors, _showing(*COMPLEMENTS, EQUALIZED_ODDS))
    if has["score"]:
        yield from of_tables("Scores", rates.scores, _showing())
    yield from driver_sections(result)
    yield from search.sections(result)
    yield from of_tables("Intervals and tests", amounts.tests if has["amount"] else rates.tests, _never)
    if has["control"]:
        yield from of_tables("Like-for-like tests", controls.tests, _never)
    if has["label_coverage"]:
        yield from of_tables("Intervals of error rates", rates.error_intervals, _never)
