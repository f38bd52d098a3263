"""The commands that make, use and list models."""

from typing import Any

import click

import fairast_scale as fs
from fairast_jobs.cli.analyses import SOURCE_HELP
from fairast_jobs.cli.output import OutputOptions, emit, print_json, save, working
from fairast_jobs.cli.params import build, given, options_of
from fairast_scale.cluster import ClusterOptions
from fairast_scale.source import SourceOptions
from fairast_scale.training.options import TrainingOptions


@click.command(help=f"Fit one algorithm, test it and save it.\n\n{SOURCE_HELP}")
@click.argument("source")
@click.option("--save", metavar="FILE", required=True, help="Where to write the model.")
@options_of(fs.Spec, TrainingOptions, SourceOptions, ClusterOptions, OutputOptions)
def mitigate(source: str, **values: Any) -> None:
    with working(source, values) as table:
        result = fs.mitigate(table, build(fs.Spec, values), **given(TrainingOptions, values))
    save(result.model, values["save"])
    emit(result, values)


@click.command(help=f"Write a saved model's decisions for a table.\n\n{SOURCE_HELP}")
@click.argument("model_file", metavar="MODEL")
@click.argument("source")
@click.option("--output", metavar="OUT", required=True, help="A .parquet or .csv file, or a folder for Parquet parts.")
@click.option("--id", metavar="COL", help="The identifier, if it is not the one seen in training.")
@click.option("--trust", metavar="TYPE", multiple=True, help="A type of your own classifier that may be loaded.")
@options_of(SourceOptions, ClusterOptions, OutputOptions)
def predict(source: str, **values: Any) -> None:
    model = fs.load_model(values["model_file"], trust=values["trust"])
    with working(source, values) as table:
        result = fs.predict(model, table, values["output"], id=values["id"])
    emit(result, values)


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


@click.command()
@click.option("--rows", type=click.IntRange(min=100), default=100_000, show_default=True, help="The table's size.")
@click.option("--measure", default="SP", show_default=True, metavar="M", help="The fairness measure to improve.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--write", metavar="FILE", help="Only write the table, as Parquet or CSV, to try other commands on.")
@options_of(ClusterOptions, OutputOptions)
def demo(rows: int, measure: str, seed: int, write: str | None, **values: Any) -> None:
    """Find the fix for a synthetic lending table with a planted bias."""
    from fairast_connectors.output.write import write_table
    from fairast_scale.synthetic import LENDING_SPEC, SyntheticLending

    with working(SyntheticLending(rows, seed, decisions=write is not None), values) as table:
        if write is not None:
            table.scan(table.columns, lambda read: write_table(read, _as_it_is, table.columns, write, source=table))
            return
        result = fs.recommend(table, LENDING_SPEC, measure=measure, seed=seed)
    emit(result, values)


def _as_it_is(rows: Any) -> tuple[Any, None]:
    return rows, None


COMMANDS = [demo, mitigate, predict, algorithms]
