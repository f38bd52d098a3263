"""The commands that run job files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairast_connectors.runtime.errors import InputError
from fairast_jobs.cli.history import history
from fairast_jobs.cli.output import dry_run_option, print_json, print_statements
from fairast_jobs.cli.params import given, options_of
from fairast_scale.cluster import ClusterOptions

if TYPE_CHECKING:
    from fairast_jobs.jobfile.job import Job

EXIT_CODES = {"passed": 0, "failed": 1, "breached": 3}

_PLACES = {"history": "A SQLite file or PostgreSQL URL", "reports": "A folder or object-store URL"}


def _overrides(command: Any) -> Any:
    """Add the options that take the place of a job file's own keys, so that one file runs anywhere."""
    for name, what in _PLACES.items():
        help = f"{what}, in place of the job file's output.{name}."
        command = click.option(f"--{name}", envvar=_variable(name), show_envvar=True, metavar="PLACE", help=help)(
            command
        )
    return options_of(ClusterOptions)(command)


def _variable(name: str) -> str:
    return f"FAIRAST_{name.upper()}"


def _load(file: str, values: dict[str, Any]) -> Job:
    from fairast_jobs.check import check_settings
    from fairast_jobs.jobfile.load import load_job
    from fairast_jobs.jobfile.locations import LocationTemplate

    changes: dict[str, Any] = {name: LocationTemplate(values[name], Path.cwd()) for name in _PLACES if values[name]}
    if cluster := given(ClusterOptions, values):
        changes["cluster"] = ClusterOptions.of(cluster)
    job = replace(load_job(file), **changes)
    check_settings(job)
    return job


@click.command()
@click.argument("file", metavar="JOB.toml")
@click.option("--check", is_flag=True, help="Check the file and its connections, and scan nothing.")
@dry_run_option
@click.option("--as-of", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Rerun a past day. Sends no alerts.")
@_overrides
@click.option("--json", "as_json", is_flag=True, help="Print the run as JSON, and nothing else.")
@click.option("--scheduled-for", type=datetime.fromisoformat, hidden=True)
def run(
    file: str, check: bool, as_of: datetime | None, as_json: bool, scheduled_for: datetime | None, **values: Any
) -> int:
    """Run the scans of a job file, record them, and send its alerts.

    Exits 0 if every limit held, 3 if one was breached, 1 if a scan failed, and 2 if the file is bad.
    """
    job = _load(file, values)
    day = (as_of or datetime.now(job.zone)).date()
    if check:
        return _check(job, day, as_json)
    if values["dry_run"]:
        print_statements([*_statements(job, day)], as_json)
        return 0
    from fairast_jobs.history.views import run_document
    from fairast_jobs.run import run_job
    from fairast_scale.records import plain
    from fairast_scale.report.terminal import show

    record = run_job(job, as_of and as_of.date(), scheduled_for)
    if record is None:
        click.echo(f"Another scheduler has done this run of {job.name}.", err=True)
        return 0
    if as_json:
        print_json(plain(record))
    else:
        document = run_document(record)
        show(replace(document, sections=()) if scheduled_for else document)
    return EXIT_CODES[record["status"]]


def _statements(job: Job, day: date) -> Iterator[str]:
    from fairast_jobs.scanning.statements import scan_statements
    from fairast_scale.report.terminal import escape_controls

    for title, scan in (pair for each in job.scans for pair in each.variants().items()):
        try:
            statements = [*scan_statements(scan, job.zone, day)]
        except Exception as error:
            raise InputError(f"{job.path}: scan {title}: {job.describe(error)}") from None
        yield escape_controls(f"-- Scan {title}{'' if statements else ' reads no database'}.")
        yield from statements


def _check(job: Job, day: date, as_json: bool) -> int:
    from fairast_jobs.check import check_connections
    from fairast_scale.report.terminal import escape_controls

    found = dict(check_connections(job, day))
    if as_json:
        print_json([{"name": name, "error": error} for name, error in found.items()])
    else:
        click.echo("\n".join(escape_controls(f"{name}: {error or 'ok'}") for name, error in found.items()))
    if problems := [f"{name}: {error}" for name, error in found.items() if error]:
        raise InputError(f"{job.path} cannot run as it is.\n" + "\n".join(problems))
    return 0


@click.command()
@click.argument("files", metavar="JOB.toml...", nargs=-1, required=True)
@_overrides
def schedule(files: tuple[str, ...], **values: Any) -> None:
    """Run job files on their cron schedules, until stopped by SIGTERM or Ctrl-C."""
    from fairast_jobs.scheduler import Launcher, keep_schedule

    arguments = [f"--{name}={value}" for name, value in given(ClusterOptions, values).items()]
    # A URL may hold a password, and anyone on the machine can read a command line.
    environment = {_variable(name): values[name] for name in _PLACES if values[name]}
    keep_schedule([_load(file, values) for file in files], Launcher(arguments, environment))


@click.command()
def schema() -> None:
    """Print the JSON Schema of job files, for an editor or a linter."""
    from fairast_jobs.jobfile.schema import json_schema

    print_json(json_schema())


COMMANDS: list[click.Command] = [run, schedule, history, schema]
