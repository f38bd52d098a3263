"""`fairast demo`: a first look that needs no table of one's own."""

import os
import sys
from dataclasses import replace
from typing import Any

import click

import fairast_scale as fs
from fairast_jobs.cli.output import OutputOptions, emit, working
from fairast_jobs.cli.params import options_of
from fairast_scale.cluster import ClusterOptions

_AUDIT = "fairast audit loans.parquet --decision approved --favorable yes --protected sex"


@click.command()
@click.option("--rows", type=click.IntRange(min=100), default=100_000, show_default=True, help="The table's size.")
@click.option("--measure", default="SP", show_default=True, metavar="M", help="The fairness measure to improve.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--write", metavar="FILE", help="Only write a lending table of that size, as Parquet or CSV.")
@options_of(ClusterOptions, OutputOptions)
def demo(rows: int, measure: str, seed: int, write: str | None, **values: Any) -> None:
    """Audit a synthetic lender, and find a fix for its planted bias.

    It also writes the synthetic tables of the guides to this folder. --json, --html and --csv give the fix.
    """
    from fairast_scale.report.terminal import show
    from fairast_scale.synthetic import DEMO_TABLES, LENDING_SPEC, SyntheticLending

    with working(SyntheticLending(rows, seed, decisions=write is not None), values) as table:
        if write is not None:
            _write(table, write)
            return
        tables = {name: fs.read(make()) for name, make in DEMO_TABLES.items()}
        written = [name for name, each in tables.items() if _offer(each, name)]
        if not values["json"]:
            loans = tables["loans.parquet"]
            loans.name = "a synthetic lending table"
            audit = fs.audit(loans, fs.Spec(favorable="yes", protected="sex"), decision="approved")
            print(f"1. Are a synthetic lender's decisions biased?\n\n$ {_AUDIT}\n")
            show(replace(audit.document(), sections=audit.document().sections[:1]))
            print(f"\n2. Which fix suits it? Training on {rows:,} of its applicants.\n", flush=True)
        result = fs.recommend(table, LENDING_SPEC, measure=measure, seed=seed)
    emit(result, values)
    if written:
        print(f"\nWrote the synthetic tables {', '.join(written)}, which the guides use.", file=sys.stderr)


def _offer(table: Any, name: str) -> bool:
    """Write a table unless its name is taken. The demo goes on in a folder that cannot be written."""
    if os.path.lexists(name):
        print(f"Left {name} as it is. Remove it to get the demo's.", file=sys.stderr)
        return False
    try:
        _write(table, name)
    except (fs.InputError, fs.RunError) as error:
        print(f"Did not write {name}: {error}", file=sys.stderr)
        return False
    return True


def _write(table: Any, path: str) -> None:
    from fairast_connectors.output.write import write_table

    table.scan(table.columns, lambda read: write_table(read, _as_it_is, table.columns, path, source=table))


def _as_it_is(rows: Any) -> tuple[Any, None]:
    return rows, None
