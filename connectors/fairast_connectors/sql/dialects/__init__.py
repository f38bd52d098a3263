"""The engines that we know, by the scheme of their URLs."""

from __future__ import annotations

from importlib.metadata import entry_points

from fairast_connectors.sql.dialect import Dialect
from fairast_connectors.sql.dialects import databases, warehouses

ENTRY_POINTS = "fairast.dialects"

BUILT_IN = {
    "postgresql": databases.POSTGRESQL,
    "postgres": databases.POSTGRESQL,
    "cockroachdb": databases.COCKROACHDB,
    "mysql": databases.MYSQL,
    "mariadb": databases.MARIADB,
    "sqlite": databases.SQLITE,
    "duckdb": databases.DUCKDB,
    "mssql": databases.SQL_SERVER,
    "trino": warehouses.TRINO,
    "awsathena": warehouses.ATHENA,
    "clickhouse": warehouses.CLICKHOUSE,
    "clickhousedb": warehouses.CLICKHOUSE,
    "snowflake": warehouses.SNOWFLAKE,
    "bigquery": warehouses.BIGQUERY,
    "databricks": warehouses.DATABRICKS,
    "redshift": warehouses.REDSHIFT,
}


def dialect_of(scheme: str) -> Dialect:
    """Return a built-in dialect, or a plug-in's, or else one that leaves everything to SQLAlchemy."""
    if scheme in BUILT_IN:
        return BUILT_IN[scheme]
    for plug_in in entry_points(group=ENTRY_POINTS, name=scheme):
        dialect: Dialect = plug_in.load()
        return dialect
    # Numbers are converted in Python, since no cast is spelled alike everywhere.
    begin = ("SET TRANSACTION READ ONLY",)
    return Dialect(name=scheme, compiler=None, as_double="{0}", as_text="{0}", exact=None, begin=begin)
