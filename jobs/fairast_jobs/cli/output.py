"""Where results and progress go."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import fairast_scale as fs
from fairast_jobs.cli.params import build, given
from fairast_jobs.jobfile.steps import READ, WRITTEN
from fairast_scale.cluster import ClusterOptions, running_on
from fairast_scale.options import Options, option
from fairast_scale.source import SourceOptions

if TYPE_CHECKING:
    from fairast_connectors.table import Table
    from fairast_scale.analyses.result import Result

QUIET_SECONDS = 0.5

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print the first statements that a database would get, and run none."
)


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    json: bool = option(False, "Print the result as JSON, and nothing else.", bool)
    html: str | None = option(None, "Also write a self-contained HTML report.", metavar="FILE")
    csv: str | None = option(None, "Also write the main table, for a spreadsheet.", metavar="FILE")


@contextmanager
def working(source: Any, values: Mapping[str, Any]) -> Iterator[Table]:
    """Connect to the chosen cluster, locate the table, check the output paths, and show progress on a terminal.

    With --dry-run, the command ends with this block.
    """
    with running_on(build(ClusterOptions, values)), progress_bar():
        table = fs.read(source, **given(SourceOptions, values))
        check_paths(table)
        if not values.get("dry_run"):
            yield table
            return
        from fairast_connectors.sql.dry_run import dry_run
        from fairast_connectors.sql.table import DatabaseTable

        if not isinstance(table, DatabaseTable):
            raise fs.InputError(f"--dry-run shows the statements for a database, and {table.name} is none.")
        with dry_run() as statements:
            yield table
    print_statements(statements, bool(values.get("json")))
    raise click.exceptions.Exit


def print_statements(statements: Sequence[str], as_json: bool) -> None:
    if as_json:
        print_json(statements)
    else:
        print(*statements, "-- Any further statements depend on the answers to these.", sep="\n\n")


def check_paths(source: Table | None = None) -> None:
    """Refuse an output of the current command that cannot be written, or would replace something that it needs."""
    from fairast_connectors.output.files import check_outputs

    check_outputs(_paths(WRITTEN), source, inputs=_paths(READ))


def _paths(metavars: Sequence[str]) -> dict[str, str | None]:
    """Return the current command's paths of one kind, by how the user names them."""
    context = click.get_current_context()
    return {
        each.opts[0] if isinstance(each, click.Option) else str(each.metavar): context.params[str(each.name)]
        for each in context.command.params
        if each.metavar in metavars
    }


def emit(result: Result, values: Mapping[str, Any]) -> None:
    from fairast_connectors.output.files import write_bytes

    output = build(OutputOptions, values)
    if output.html:
        write_bytes(output.html, result.to_html().encode())
    if output.csv:
        from fairast_scale.report.spreadsheet import to_csv

        write_bytes(output.csv, to_csv(result.records()).encode())
    if output.json:
        print_json(result.to_dict())
    else:
        from fairast_scale.report.terminal import show

        show(result.document())


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def progress_bar() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    from fairast_connectors.runtime.tasks import reporting

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    line, began = bar.add_task(""), time.monotonic()

    with ExitStack() as stack:

        def update(label: str, done: int, total: int) -> None:
            bar.update(line, description=label, completed=done, total=total)
            if not bar.live.is_started and time.monotonic() - began > QUIET_SECONDS:
                stack.enter_context(bar)

        with reporting(update):
            yield
