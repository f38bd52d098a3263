"""Show what a scan would ask of a database, without asking it."""

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date, tzinfo
from functools import partial

from fairast_connectors.sql.dry_run import dry_run
from fairast_connectors.sql.table import DatabaseTable
from fairast_jobs.jobfile.job import Scan
from fairast_jobs.jobfile.steps import STEPS
from fairast_jobs.scanning.rows import ScanSource
from fairast_jobs.scanning.slices import SliceValue, slice_values

_ANY_SLICE = SliceValue(None, [None], rows=10**9)
"""The slices are not known yet, and the statement that large ones share names none of them."""


def scan_statements(scan: Scan, zone: tzinfo, day: date) -> Iterator[str]:
    """Yield the first statements of each step. A scan of files has none."""
    with closing(ScanSource(scan, zone)) as source:
        if not isinstance(source.subsets.whole, DatabaseTable):
            return
        table = source.select(span := scan.span(day))
        if scan.slice_column:
            yield from _recorded(partial(slice_values, table, scan.slice_column))
            shared = source.shared(scan.slice_column, span, [_ANY_SLICE])
            table = shared.table(0) if shared else table
        for step, options in scan.steps.items():
            yield from _recorded(partial(STEPS[step].run, table, scan.spec, **options))


def _recorded(work: Callable[[], object]) -> list[str]:
    with dry_run() as statements:
        work()
    return statements
