"""The default audit of a Delta table, against a bare group-by in pandas and in PySpark. Each is a whole process.

Usage: python -m benchmarks.lake [ROWS] (default: 100000000). PySpark is left out unless it is installed.
"""

import json
import sys
from importlib.util import find_spec

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from benchmarks.harness import FAIRAST, SCRATCH, report, watched
from fairast_scale.synthetic import SyntheticLending

PANDAS = """
import json, sys
from deltalake import DeltaTable
columns = ["sex", "repaid", "approved"]
counts = DeltaTable(sys.argv[1]).to_pandas(columns=columns).groupby(columns).size()
print(json.dumps([[*key, int(n)] for key, n in counts.items()]))
"""
# Reading the text as dictionaries is what makes pandas quickest, in the read and in the group-by.
CATEGORICAL = """
import json, sys
from deltalake import DeltaTable
from pyarrow.dataset import ParquetReadOptions
columns = ["sex", "repaid", "approved"]
options = ParquetReadOptions(dictionary_columns=columns)
dataset = DeltaTable(sys.argv[1]).to_pyarrow_dataset(parquet_read_options=options)
counts = dataset.to_table(columns).to_pandas().groupby(columns, observed=True).size()
print(json.dumps([[*key, int(n)] for key, n in counts.items()]))
"""
SPARK = """
import json, os, sys
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
from deltalake import DeltaTable
from pyspark.sql import SparkSession
local = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.driver.memory": "4g"}
spark = SparkSession.builder.master("local[*]").config(map={**local, "spark.sql.shuffle.partitions": "2"}).getOrCreate()
counts = spark.read.parquet(*DeltaTable(sys.argv[1]).file_uris()).groupBy("sex", "repaid", "approved").count()
print(json.dumps([list(row) for row in counts.collect()]))
"""


def delta_table(rows):
    """Append ten million rows in each commit, and go on where an earlier run stopped."""
    folder, parts = SCRATCH / f"delta-{rows}", SyntheticLending(rows, seed=7, decisions=True).parts
    commits = DeltaTable(folder).version() + 1 if DeltaTable.is_deltatable(str(folder)) else 0
    for start in range(20 * commits, len(parts), 20):
        write_deltalake(folder, pa.concat_tables(part() for part in parts[start : start + 20]), mode="append")
    return folder


def selection_rates(counts):
    def rows(sex, decisions):
        return sum(n for group, _, approved, n in counts if group == sex and approved in decisions)

    return {sex: rows(sex, ["yes"]) / rows(sex, ["yes", "no"]) for sex in "FM"}


def main(rows):
    source = delta_table(rows)
    roles = ["--label", "repaid", "--favorable", "yes", "--protected", "sex", "--decision", "approved"]
    ours, [memory], printed = min(watched([*FAIRAST, "audit", source, *roles, "--json"]) for _ in range(2))
    bare, _, _ = watched([*FAIRAST, "audit", source, *roles, "--json", "--no-search"])
    print(f"Without the search for proxies and subgroups, which reads every column: {bare:.3g} s")
    [table] = json.loads(printed)["tables"]
    rates = {group["values"]["sex"]: group["selection_rate"] for group in table["groups"]}
    peers = {"deltalake and pandas": PANDAS, "the same with categories": CATEGORICAL}
    peers |= {"PySpark": SPARK} if find_spec("pyspark") else {}
    for name, script in peers.items():
        seconds, [theirs], printed = watched([sys.executable, "-c", script, source])
        assert all(abs(rate - rates[sex]) < 1e-12 for sex, rate in selection_rates(json.loads(printed)).items())
        report(f"Audit of {rows:,} rows of Delta in {memory:.2f} GB", ours, f"{name} in {theirs:.2f} GB", seconds)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000_000)
