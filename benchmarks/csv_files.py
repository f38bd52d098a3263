"""Audit and profile a CSV file of synthetic lending rows, beside DuckDB on the same file.

python -m benchmarks.csv_files [ROWS...]

An audit is set against DuckDB merely reading the columns that the audit reads. The default audit samples all of them,
to search for proxies and subgroups.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

import fairast_scale as fs
from benchmarks.harness import SCRATCH, lending_folder, report, timed
from benchmarks.profile import Figures, from_result
from fairast_scale.synthetic import LENDING_SPEC

DECISIONS = fs.Spec(protected="sex", favorable="yes")
AUDITS: dict[str, tuple[dict[str, Any], list[str] | None]] = {
    "audit --no-search": ({"decision": "approved", "search": False}, ["sex", "approved"]),
    "audit of a score, --no-search": ({"score": "score", "cutoff": 0.5, "search": False}, ["sex", "score"]),
    "audit": ({"decision": "approved"}, None),
}


def lending_file(rows: int) -> Path:
    path = SCRATCH / f"decisions-{rows}.csv"
    if not path.exists():
        duckdb.read_parquet(f"{lending_folder(rows)}/*.parquet").write_csv(f"{path}.draft")
        Path(f"{path}.draft").rename(path)
    return path


def duck_read(path: Path, columns: list[str] | None) -> int:
    """Parse the columns and keep nothing, which is quicker than loading them."""
    rows = duckdb.connect().read_csv(str(path))
    [counts] = rows.aggregate(", ".join(f"count({each})" for each in columns or rows.columns)).fetchall()
    return int(counts[0])


def duck_profile(path: Path) -> Figures:
    """One scan gives all the figures."""
    rows = duckdb.connect().read_csv(str(path))
    by_column = ", ".join(f"[count(DISTINCT {each}), count(*) - count({each})]" for each in rows.columns)
    by_group = "histogram(sex), histogram(sex) FILTER (repaid = 'yes')"
    [(*counts, sizes, favorable)] = rows.aggregate(f"{by_column}, {by_group}").fetchall()
    return {
        "columns": dict(zip(rows.columns, counts, strict=True)),
        "groups": {sex: [size, favorable[sex]] for sex, size in sizes.items()},
    }


def compare(rows: int) -> None:
    path, repeats = lending_file(rows), 3 if rows <= 1_000_000 else 2
    for job, (options, columns) in AUDITS.items():
        ours, result = timed(partial(fs.audit, path, DECISIONS, **options), repeats)
        theirs, counted = timed(partial(duck_read, path, columns), repeats)
        assert result.rows == counted
        report(f"{job}, {rows:,} rows", ours, f"DuckDB reading {len(columns) if columns else 'all'} columns", theirs)
    ours, result = timed(partial(fs.profile, path, LENDING_SPEC), repeats)
    theirs, figures = timed(partial(duck_profile, path), repeats)
    assert from_result(result.to_dict()) == figures
    report(f"profile, {rows:,} rows", ours, "DuckDB", theirs)


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (1_000_000, 10_000_000)):
        compare(size)
