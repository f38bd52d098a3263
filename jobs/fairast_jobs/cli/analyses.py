"""The commands that analyse a table."""

from typing import Any

import click

import fairast_scale as fs
from fairast_jobs.cli.output import OutputOptions, dry_run_option, emit, working
from fairast_jobs.cli.params import SectionedCommand, build, given, options_of
from fairast_jobs.jobfile.steps import STEPS, Step
from fairast_scale.cluster import ClusterOptions
from fairast_scale.source import SourceOptions

SOURCE_HELP = "SOURCE is a Parquet, CSV or Excel file, a folder or glob, a Delta or Iceberg table, or a database URL."


def _command(name: str, step: Step) -> click.Command:
    @click.command(name, SectionedCommand, help=f"{step.help}\n\n{SOURCE_HELP}")
    @click.argument("source")
    @options_of(fs.Spec, step.options, SourceOptions, ClusterOptions, OutputOptions)
    @dry_run_option
    def command(source: str, **values: Any) -> None:
        spec, options = build(fs.Spec, values), given(step.options, values)
        step.options.of(options)
        with working(source, values) as table:
            result = step.run(table, spec, **options)
        emit(result, values)
        if getattr(result, "recommendations", None) == ():
            raise fs.RunError("No candidate gave a usable model.")

    return command


COMMANDS = [_command(name, step) for name, step in STEPS.items()]
