"""Runs laid out for people, for the terminal and HTML alike."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from fairast_jobs.history.records import Status, scan_title
from fairast_jobs.jobfile.windows import Span
from fairast_jobs.limits.checks import PASSED, of_group
from fairast_scale.analyses.result import lay_out
from fairast_scale.report.document import Bullets, Document, Grid, Mark, Section, Trend, number

Row = Mapping[str, Any]

SPARK_POINTS = 30
_BARS = "▁▂▃▄▅▆▇█"


def runs_document(runs: Sequence[Row]) -> Document:
    def line(run: Row) -> tuple[str, ...]:
        as_of = f"{run['as_of']}{' (rerun)' if run['rerun'] else ''}"
        note = "a delivery failed" if run["undelivered"] else ""
        passed = f"{run['passed']} of {run['scans']}"
        return str(run["id"]), run["job"], _moment(run["started_at"]), as_of, run["status"], passed, note

    grid = Grid(("Run", "Job", "Started", "As of", "Status", "Scans passed", ""), list(map(line, runs)), labels=7)
    return Document(
        "Run history", [] if runs else ["There are no runs yet."], [Section("Runs", [grid])] if runs else []
    )


def run_document(run: Row, *, in_full: bool = False) -> Document:
    """Lay out a run: what needs attention first, and with ``in_full`` each step's own report after it."""
    scans = [each for each in run["scans"] if each["status"] != Status.BASELINE]
    findings = [f"{_title(scan)}: {line}" for scan in scans for line in _troubles(scan)]
    findings += [
        f"Not delivered to {each['channel']}: {each['error'] or 'the run ended first'}."
        for each in run["deliveries"]
        if each["delivered_at"] is None
    ]
    passes = [f"{_title(scan)}: {each['message']}" for scan in scans for each in scan["checks"] if _passed(each)]
    alerts = [*map(_alert_line, run["alerts"])]
    reports = [path for scan in scans for path in scan["reports"]]
    folder = [_common_folder(reports)] if reports else []
    lists = {"Limits that held": passes, "Alerts": alerts, "Reports": folder}
    sections = [Section("Scans", [_scans_grid(scans)])]
    sections += [Section(title, [Bullets(items)]) for title, items in lists.items() if items]
    if in_full:
        sections += [section for scan in scans for step in scan["steps"] for section in _step_sections(scan, step)]
    return Document(f"Run {run['id']} of {run['job']}, as of {run['as_of']}: {run['status']}", findings, sections)


def comparison_document(comparison: Row) -> Document:
    first, second = comparison["runs"]
    header = ("Measure", "Group", f"Run {first}", f"Run {second}", "Change", "Beyond noise")
    grids: dict[str, list[tuple[str, ...]]] = {}
    for each in comparison["changes"]:
        change = "" if each["change"] is None else f"{each['change']:+,.3f}".removesuffix(".000")
        noise = {True: "yes", False: "no", None: ""}[each["beyond_noise"]]
        line = (each["measure"], each["group"], _figure(each["before"]), _figure(each["after"]), change, noise)
        grids.setdefault(_title(each), []).append(line)
    moved = sum(each["beyond_noise"] is True for each in comparison["changes"])
    findings = [
        f"{moved:,} of {len(comparison['changes']):,} figures moved beyond sampling noise.",
        *comparison["notes"],
    ]
    sections = [Section(title, [Grid(header, rows, labels=2)]) for title, rows in grids.items()]
    return Document(f"Run {first} against run {second}", findings, sections)


def trends_document(trends: Sequence[Row]) -> Document:
    places: dict[str, list[Row]] = {}
    for trend in trends:
        places.setdefault(f"{trend['job']}: {_title(trend)}", []).append(trend)
    header = ("Measure", "Group", "Trend", "First", "Lowest", "Highest", "Latest")
    sections = [
        Section(title, [Grid(header, [*map(_trend_line, own)], labels=3), *map(_chart, own)])
        for title, own in places.items()
    ]
    return Document("Measures over time", [] if trends else ["No run has measured anything yet."], sections)


def _title(row: Row) -> str:
    return scan_title(row["scan"], row["slice"])


def _alert_line(alert: Row) -> str:
    subject = ", ".join(filter(None, (_title(alert), alert["subject"])))
    return f"{alert['kind']}: {of_group(alert.get('group', ''), subject)}"


def _common_folder(paths: Sequence[str]) -> str:
    steps = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return "/".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, steps))


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _passed(check: Row) -> bool:
    return bool(check["status"] == PASSED)


def _figure(value: float | None) -> str:
    return number(value, 0 if isinstance(value, int) else 3)


def _troubles(scan: Row) -> list[str]:
    found = sum(
        each["value"] or 0 for step in scan["steps"] for each in step["readings"] if each["measure"] == "disparities"
    )
    if found and scan["status"] == Status.PASSED:
        return [f"No limit of this job is breached, but the audit found a disparity for {found:,} of its groups."]
    return [*filter(None, [scan["error"]]), *(each["message"] for each in scan["checks"] if not _passed(each))]


def _scans_grid(scans: Sequence[Row]) -> Grid:
    header, lines = ("Scan", "Window", "Status", "Rows", "Used"), [*map(_line, scans)]
    versions = [" ".join({step["result"].get("source_version") or "" for step in scan["steps"]}) for scan in scans]
    if any(versions):
        return Grid(
            (*header, "Table version"), [(*line, at) for line, at in zip(lines, versions, strict=True)], labels=3
        )
    return Grid(header, lines, labels=3)


def _line(scan: Row) -> tuple[str, ...]:
    window = str(Span(scan["window_start"], scan["window_end"])) if scan["window_end"] else "all rows"
    counts = [
        f"{min(each[name] for each in scan['steps']):,}" if scan["steps"] else "" for name in ("rows", "rows_used")
    ]
    return _title(scan), window, scan["status"], *counts


def _step_sections(scan: Row, step: Row) -> list[Section]:
    report, title = lay_out(step["result"]), f"{_title(scan)}, {step['step']}"
    parts = [Section(f"{title}: {each.title}", each.blocks, each.detail) for each in report.sections]
    return [Section(title, list(report.findings)), *parts]


def _trend_line(trend: Row) -> tuple[str, ...]:
    values = [point["value"] for point in trend["points"]]
    known = [value for value in values if value is not None]
    low, high = min(known, default=None), max(known, default=None)
    # Long series are thinned evenly, keeping the latest point.
    shown = values[:: -math.ceil(len(values) / SPARK_POINTS)][::-1]
    reach = (max(known) - min(known) if known else 0) or 1
    spark = "".join("?" if each is None else _BARS[round((len(_BARS) - 1) * (each - low) / reach)] for each in shown)
    return trend["measure"], trend["group"], spark, *map(_figure, (values[0], low, high, values[-1]))


def _chart(trend: Row) -> Trend:
    marks = [Mark(str(each["as_of"]), each["value"], each["interval"], each["breached"]) for each in trend["points"]]
    return Trend(", ".join(filter(None, (trend["measure"], trend["group"]))), marks, trend["limit"])
