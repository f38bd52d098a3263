"""The dialects of warehouses and query engines."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from fairast_connectors.sql.dialect import (
    BOOLEAN,
    DATE,
    DOUBLE,
    HASHES,
    INSTANT,
    INTEGER,
    SINGLE,
    TEXT,
    TIME,
    TIMESTAMP,
    Dialect,
    Reading,
    backslash_string,
    backticked,
    backticked_with_backslashes,
)
from fairast_connectors.sql.dialects.databases import DRIVERS, INFORMATION_SCHEMA, MASK, POSTGRESQL


def _spark_string(text: str) -> str:
    """Spark substitutes ``${name}`` even inside a literal."""
    return backslash_string(text).replace("${", "$\\u007B")


TRINO = Dialect(
    name="Trino",
    package="'trino[sqlalchemy]'",
    session=f"{DRIVERS}.dbapi:Typed",
    url_arguments=("access_token", "cert", "key", "externalAuthentication"),
    sqlglot="trino",
    instant="TIMESTAMP '{0} UTC'",
    types={
        "boolean": Reading(BOOLEAN),
        "tinyint|smallint|integer|bigint": Reading(INTEGER),
        "real|float": Reading(SINGLE),
        "double": Reading(DOUBLE),
        "date": Reading(DATE),
        "timestamp": Reading(TIMESTAMP),
        "timestamp with time zone": Reading(INSTANT, "({0} AT TIME ZONE 'UTC')"),
        "time": Reading(TIME),
        "interval day to second": Reading(DOUBLE, "(to_milliseconds({0}) / 86400e3)", TEXT),
        "varchar|string": Reading(TEXT),
        "char": Reading(TEXT, "rtrim(CAST({0} AS varchar))"),
        "uuid|ipaddress|time with time zone|unknown": Reading(TEXT, "CAST({0} AS varchar)"),
    },
    as_double="CAST({0} AS double)",
    finite="is_finite({0})",
    hash=f"bitwise_and(from_big_endian_64(xxhash64(concat(X'', {{0}}))), {MASK})",
    hashed_number="coalesce(to_ieee754_64(CAST({0} AS double)), X'00')",
    hashed_other="coalesce(to_utf8(CAST({0} AS varchar)), X'00'), X'01'",
    counts_distinct=True,
    moment="SELECT CAST(to_unixtime(current_timestamp) * 1000 AS bigint)",
    as_of="FOR TIMESTAMP AS OF from_unixtime({0} / 1e3)",
    column_names=INFORMATION_SCHEMA % "current_schema",
)

ATHENA = replace(
    TRINO,
    name="Athena",
    package="'pyathena[sqlalchemy]'",
    session=f"{DRIVERS}.warehouses:Athena",
    url_arguments=(),
    sqlglot="athena",
)

CLICKHOUSE = Dialect(
    name="ClickHouse",
    package="clickhouse-connect",
    session=f"{DRIVERS}.warehouses:ClickHouse",
    sqlglot="clickhouse",
    quote=backticked_with_backslashes,
    string=backslash_string,
    date="toDate32('{0}')",
    instant="toDateTime64('{0}', 6, 'UTC')",
    types={
        "bool": Reading(BOOLEAN),
        "uint64": Reading(pa.uint64()),
        "u?int(8|16|32|64)": Reading(INTEGER),
        "float32": Reading(SINGLE),
        "float64": Reading(DOUBLE),
        "date(32)?": Reading(DATE, "toDate32({0})"),
        "datetime(64)?": Reading(INSTANT, "toDateTime64({0}, 6, 'UTC')"),
        "string": Reading(TEXT),
        "fixedstring|enum(8|16)|uuid|ipv[46]|u?int(128|256)": Reading(TEXT, "toString({0})"),
    },
    as_double="toFloat64({0})",
    as_text="toString({0})",
    finite="isFinite({0})",
    utc_day="toDate32({0}, 'UTC')",
    # Its own log and exp are approximations.
    ln="(log2({0}) * 0.6931471805599453)",
    exp="exp2({0} * 1.4426950408889634)",
    hash=f"bitAnd(cityHash64({{0}}), {MASK})",
    hashed_number="ifNull(toFloat64({0}), -1.5e300)",
    hashed_other="ifNull(toString({0}), '\\0')",
    counts_distinct=True,
    column_names=(
        "SELECT name FROM system.columns "
        "WHERE table = {name} AND database = coalesce({schema}, currentDatabase()) ORDER BY position"
    ),
)

SNOWFLAKE = Dialect(
    name="Snowflake",
    package="'snowflake-connector-python<5'",
    session=f"{DRIVERS}.warehouses:Snowflake",
    sqlglot="snowflake",
    folds_to_upper=True,
    string=backslash_string,
    timestamp="CAST('{0}' AS TIMESTAMP_NTZ)",
    instant="CAST('{0}+00:00' AS TIMESTAMP_TZ)",
    types={
        "boolean": Reading(BOOLEAN),
        "real": Reading(DOUBLE),
        "date": Reading(DATE),
        "timestamp(_ntz)?": Reading(TIMESTAMP),
        "timestamp_l?tz": Reading(INSTANT),
        "time": Reading(TIME),
        "text": Reading(TEXT),
    },
    as_double="CAST({0} AS DOUBLE)",
    exact="COLLATE({0}, '')",
    finite="ABS({0}) < CAST('inf' AS DOUBLE)",
    utc_day="CAST(CONVERT_TIMEZONE('UTC', {0}) AS DATE)",
    hash=f"CAST(ABS(MOD(HASH({{0}}), {HASHES})) AS BIGINT)",
    counts_distinct=True,
    moment="SELECT CAST(DATE_PART(epoch_millisecond, CURRENT_TIMESTAMP()) AS BIGINT)",
    as_of="AT(TIMESTAMP => TO_TIMESTAMP_LTZ({0}, 3))",
)

BIGQUERY = Dialect(
    name="BigQuery",
    package="'sqlalchemy-bigquery[bqstorage]'",
    session=f"{DRIVERS}.warehouses:BigQuery",
    url_arguments=("credentials_path", "credentials_base64", "location", "maximum_bytes_billed", "priority"),
    sqlglot="bigquery",
    quote=backticked_with_backslashes,
    string=backslash_string,
    timestamp="DATETIME '{0}'",
    instant="TIMESTAMP '{0}+00:00'",
    types={
        "bool(ean)?": Reading(BOOLEAN),
        "integer|int64": Reading(INTEGER),
        "float(64)?": Reading(DOUBLE),
        "date": Reading(DATE),
        "datetime": Reading(TIMESTAMP),
        "timestamp": Reading(INSTANT),
        "time": Reading(TIME),
        "string": Reading(TEXT),
    },
    as_double="CAST({0} AS FLOAT64)",
    as_text="CAST({0} AS STRING)",
    exact="CAST({0} AS BYTES)",
    finite="NOT (IS_INF({0}) OR IS_NAN({0}))",
    utc_day="DATE({0}, 'UTC')",
    hash=f"(FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({{0}}))) & {MASK})",
    counts_distinct=True,
    limit_is_cheap=False,
    moment="SELECT UNIX_MICROS(CURRENT_TIMESTAMP())",
    as_of="FOR SYSTEM_TIME AS OF TIMESTAMP_MICROS({0})",
)

DATABRICKS = Dialect(
    name="Databricks",
    package="databricks-sqlalchemy",
    session=f"{DRIVERS}.warehouses:Databricks",
    sqlglot="databricks",
    quote=backticked,
    string=_spark_string,
    timestamp="CAST('{0}' AS TIMESTAMP_NTZ)",
    instant="TIMESTAMP '{0}+00:00'",
    types={
        "boolean": Reading(BOOLEAN),
        "tinyint|smallint|int|bigint": Reading(INTEGER),
        "float": Reading(SINGLE),
        "double": Reading(DOUBLE),
        "date": Reading(DATE),
        "timestamp_ntz": Reading(TIMESTAMP),
        "timestamp": Reading(INSTANT),
        "string|varchar|char": Reading(TEXT),
    },
    as_double="CAST({0} AS DOUBLE)",
    as_text="CAST({0} AS STRING)",
    exact="CAST({0} AS BINARY)",
    finite="ABS({0}) < CAST('inf' AS DOUBLE)",
    utc_day="FLOOR(UNIX_SECONDS({0}) / 86400)",
    hash=f"(XXHASH64({{0}}) & {MASK})",
    counts_distinct=True,
    moment="DESCRIBE HISTORY {table} LIMIT 1",
    as_of="VERSION AS OF {0}",
)

REDSHIFT = Dialect(
    name="Redshift",
    package="sqlalchemy-redshift redshift-connector",
    session=POSTGRESQL.session,
    native=f"{DRIVERS}.postgres:Psycopg",
    password_variable="PGPASSWORD",
    sqlglot="redshift",
    string=backslash_string,
    types={
        "bool": Reading(BOOLEAN),
        "int[248]": Reading(INTEGER),
        "float4": Reading(SINGLE, "CAST({0} AS float8)"),
        "float8": Reading(DOUBLE),
        "date": Reading(DATE),
        "timestamp": Reading(TIMESTAMP),
        "timestamptz": Reading(INSTANT),
        "time": Reading(TIME),
        "text|varchar": Reading(TEXT),
        "bpchar": Reading(TEXT, "RTRIM({0})"),
    },
    # Comparisons ignore trailing spaces, so a mark is put after them.
    exact="(COLLATE({0}, 'case_sensitive') || '|')",
    from_exact="LEFT({0}, LENGTH({0}) - 1)",
    finite="ABS({0}) < CAST('Infinity' AS DOUBLE PRECISION)",
    hash=f"(FNV_HASH(MD5(CAST(JSON_SERIALIZE(ARRAY({{0}})) AS VARCHAR(MAX)))) & {MASK})",
    hashed_other="FNV_HASH({0})",
    counts_distinct=True,
    begin=("BEGIN READ ONLY", "SET LOCAL extra_float_digits = 2"),
    end=("ROLLBACK",),
    holds_state=True,
    column_names=INFORMATION_SCHEMA % "current_schema()",
)
