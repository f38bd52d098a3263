"""Read synthetic lending rows, add a decision and write them, beside the same steps in pandas.

python -m benchmarks.write [ROWS]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import fairast_scale as fs
from benchmarks.harness import lending_folder, report, timed
from fairast_connectors.output.write import write_table


def decide(rows: pa.Table) -> tuple[pa.Table, None]:
    return rows.append_column("decision", pc.greater(rows["score"], 0.5)), None


def ours(source: Path, output: Path) -> None:
    table = fs.read(source)
    table.scan(table.columns, lambda snapshot: write_table(snapshot, decide, table.columns, str(output), source=table))


def with_pandas(source: Path, output: Path) -> None:
    frame = pd.read_parquet(source)
    frame["decision"] = frame.score > 0.5
    frame.to_csv(output, index=False) if output.suffix == ".csv" else frame.to_parquet(output)


def main(rows: int = 10_000_000) -> None:
    for name, n_rows in (("out.parquet", rows), ("out", rows), ("out.csv", rows // 10)):
        source, load = lending_folder(n_rows), pd.read_csv if name.endswith(".csv") else pd.read_parquet
        with tempfile.TemporaryDirectory() as folder:
            mine, theirs = Path(folder, name), Path(folder, f"pandas-{name}")
            seconds, _ = timed(partial(ours, source, mine), 2)
            peer, _ = timed(partial(with_pandas, source, theirs), 2)
            assert load(mine).astype({"years_employed": float}).equals(load(theirs))
        report(f"{n_rows:,} rows to {name}", seconds, "pandas", peer)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
