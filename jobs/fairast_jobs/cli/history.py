"""The commands that read the history of runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_jobs.cli.output import print_json

if TYPE_CHECKING:
    from fairast_jobs.history.store import History
    from fairast_scale.report.document import Document

_RUN = click.IntRange(1, 2**31 - 1)
_SHARED = (
    click.option("--job", metavar="JOB.toml|NAME", help="Only this job. A file also says where its history is."),
    click.option(
        "--history",
        metavar="PLACE",
        help="A SQLite file or PostgreSQL URL. Default: $FAIRAST_HISTORY, the job's, or ./fairast-history.db.",
    ),
    click.option("--json", is_flag=True, help="Print JSON, and nothing else."),
    click.option("--html", metavar="FILE", help="Also write a self-contained HTML page."),
)


def _shared(command: Any) -> Any:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def _last(default: int) -> Any:
    return click.option("--last", type=_RUN, default=default, show_default=True, metavar="N", help="How many runs.")


@click.group(invoke_without_command=True)
@_shared
@_last(20)
@click.pass_context
def history(context: click.Context, last: int, **values: Any) -> None:
    """List past runs of jobs, newest first; or show, compare or plot them."""
    if context.invoked_subcommand is None:
        from fairast_jobs.history.views import runs_document

        with _opened() as (store, job):
            _emit(store.runs(job, last), runs_document)


@history.command()
@click.argument("run", type=_RUN, required=False)
@_shared
def show(run: int | None, **values: Any) -> None:
    """Show a run and its results. Default: the latest."""
    from fairast_jobs.history.views import run_document

    with _opened() as (store, job):
        _emit(store.run(run or _latest(store, job, 1)[0]), lambda record: run_document(record, in_full=True))


@history.command()
@click.argument("runs", type=_RUN, nargs=-1, metavar="[RUN RUN]")
@_shared
def compare(runs: tuple[int, ...], **values: Any) -> None:
    """Compare the measures of two runs. Default: the latest two."""
    from fairast_jobs.history.changes import compare_runs
    from fairast_jobs.history.views import comparison_document

    if len(runs) not in (0, 2):
        raise InputError("Name two runs by their numbers, or none for the latest two.")
    with _opened() as (store, job):
        _emit(compare_runs(*map(store.run, runs or _latest(store, job, 2))), comparison_document)


@history.command()
@click.option("--measure", multiple=True, metavar="NAME", help="Only this measure. May repeat.")
@click.option("--scan", metavar="NAME", help="Only this scan.")
@_last(365)
@_shared
def plot(measure: tuple[str, ...], scan: str | None, last: int, **values: Any) -> None:
    """Plot each measure over time: sparklines here, and charts with --html."""
    from fairast_jobs.history.changes import trends
    from fairast_jobs.history.views import trends_document

    with _opened() as (store, job):
        steps = store.readings(job, last)
    if scan and scan not in (recorded := dict.fromkeys(each["scan"] for each in steps)):
        raise unknown_name("recorded scan", scan, recorded)
    _emit(trends([each for each in steps if scan in (None, each["scan"])], measure), trends_document)


def _option(name: str) -> Any:
    """A shared option may stand before the subcommand or after it."""
    context = click.get_current_context()
    return context.params[name] or (context.parent and context.parent.params.get(name))


@contextmanager
def _opened() -> Iterator[tuple[History, str | None]]:
    from fairast_connectors.output.files import check_apart
    from fairast_jobs.history.database import history_file
    from fairast_jobs.history.store import open_history
    from fairast_jobs.jobfile.locations import DEFAULT_HISTORY, LocationTemplate

    name, named_place = _option("job"), _option("history") or os.getenv("FAIRAST_HISTORY")
    place, from_file = LocationTemplate(named_place or DEFAULT_HISTORY, Path.cwd()), name and name.endswith(".toml")
    if from_file:
        from fairast_jobs.jobfile.load import load_job

        job = load_job(name)
        name, place = job.name, place if named_place else job.history
    with open_history(place) as store:
        if name and not from_file and name not in store.jobs():
            raise unknown_name("recorded job", name, store.jobs())
        if file := history_file(place):
            check_apart({"--html": _option("html")}, {"the history": str(file)})
        store.mark_dead_runs()
        yield store, name


def _latest(store: History, job: str | None, count: int) -> list[int]:
    """Return the numbers of the latest runs of one job, oldest first."""
    runs = [run for newest in store.runs(job, 1) for run in store.runs(newest["job"], count)]
    if len(runs) < count:
        raise InputError(f"This takes {count} of a job's runs, and the history has {len(runs)}.")
    return [run["id"] for run in reversed(runs)]


def _emit(data: Any, lay_out: Callable[[Any], Document]) -> None:
    from fairast_scale.records import plain
    from fairast_scale.report import terminal

    if page := _option("html"):
        from fairast_connectors.output.files import write_bytes
        from fairast_scale.report.html import render

        write_bytes(page, render(lay_out(data)).encode())
    if _option("json"):
        print_json(plain(data))
    else:
        terminal.show(lay_out(data))
