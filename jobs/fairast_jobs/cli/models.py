"""The commands that make, use and list models."""

from collections.abc import Mapping
from typing import Any

import click

import fairast_scale as fs
from fairast_jobs.cli.analyses import SOURCE_HELP
from fairast_jobs.cli.output import OutputOptions, check_paths, dry_run_option, emit, print_json, working
from fairast_jobs.cli.params import SectionedCommand, build, given, options_of
from fairast_scale.cluster import ClusterOptions
from fairast_scale.model.options import PredictOptions
from fairast_scale.source import SourceOptions
from fairast_scale.training.options import TrainingOptions

_ANY_TYPE = "*"
_trust = click.option(
    "--trust",
    metavar="[TYPE]",
    multiple=True,
    is_flag=False,
    flag_value=_ANY_TYPE,
    help="A type of your own classifier that may be loaded. Alone, any type may be, and can run code.",
)


@click.command(cls=SectionedCommand, help=f"Fit one algorithm, test it and save it.\n\n{SOURCE_HELP}")
@click.argument("source")
@options_of(fs.Spec, TrainingOptions, SourceOptions, ClusterOptions, OutputOptions)
@dry_run_option
def mitigate(source: str, **values: Any) -> None:
    if values["save"] is None:
        raise click.UsageError("Missing option '--save'.")
    with working(source, values) as table:
        result = fs.mitigate(table, build(fs.Spec, values), **given(TrainingOptions, values))
    emit(result, values)


@click.command(cls=SectionedCommand, help=f"Write a saved model's decisions for a table.\n\n{SOURCE_HELP}")
@click.argument("model_file", metavar="MODEL")
@click.argument("source")
@click.option("--output", metavar="OUT", required=True, help="A .parquet or .csv file, or a folder for Parquet parts.")
@_trust
@options_of(PredictOptions, SourceOptions, ClusterOptions, OutputOptions)
@dry_run_option
def predict(source: str, **values: Any) -> None:
    model = _load(values)
    with working(source, values) as table:
        result = fs.predict(model, table, values["output"], **given(PredictOptions, values))
    emit(result, values)


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.option("--onnx", metavar="FILE", required=True, help="Where to write the graph.")
@_trust
def export(onnx: str, **values: Any) -> None:
    """Write a saved model as one ONNX graph, with its preprocessing and cut-off."""
    check_paths()
    fs.export(_load(values), onnx=onnx)
    click.echo(f"Wrote {onnx}.", err=True)


def _load(values: Mapping[str, Any]) -> Any:
    return fs.load_model(values["model_file"], trust=_ANY_TYPE in values["trust"] or values["trust"])


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the catalogue as JSON.")
def algorithms(as_json: bool) -> None:
    """List the mitigation algorithms and what each needs."""
    from fairast_scale.analyses import catalogue

    if as_json:
        print_json(catalogue.entries())
    else:
        from fairast_scale.report.terminal import show

        show(catalogue.document())


COMMANDS = [mitigate, predict, export, algorithms]
