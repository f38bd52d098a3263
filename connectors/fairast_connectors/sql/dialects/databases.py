"""The dialects of general-purpose and embedded databases."""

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
    backticked,
    standard_string,
)

DRIVERS = "fairast_connectors.sql.drivers"
MASK = HASHES - 1
INFORMATION_SCHEMA = (
    "SELECT COLUMN_NAME FROM INFORMATION_SCHEMA.COLUMNS "
    "WHERE TABLE_NAME = {name} AND TABLE_SCHEMA = COALESCE({schema}, %s) ORDER BY ORDINAL_POSITION"
)

_IF_FINITE = "CASE WHEN isfinite({0}) THEN {0} END"


def _postgres_string(text: str) -> str:
    """An E string means the same under any `standard_conforming_strings`."""
    return "E" + standard_string(text.replace("\\", "\\\\")) if "\\" in text else standard_string(text)


def _mysql_string(text: str) -> str:
    """What a backslash means depends on `sql_mode`, so text that has one is written in hexadecimal."""
    return f"_utf8mb4 X'{text.encode().hex()}'" if "\\" in text else standard_string(text)


def _bracketed(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def _national_string(text: str) -> str:
    return "N" + standard_string(text)


POSTGRESQL = Dialect(
    name="PostgreSQL",
    session=f"{DRIVERS}.postgres:PostgresDbApi",
    native=f"{DRIVERS}.postgres:Adbc",
    password_variable="PGPASSWORD",
    sqlglot="postgres",
    compiler="postgresql",
    string=_postgres_string,
    types={
        "bool": Reading(BOOLEAN),
        "int[248]": Reading(INTEGER),
        "float4": Reading(SINGLE),
        "float8": Reading(DOUBLE),
        "money": Reading(DOUBLE, "CAST(CAST({0} AS numeric) AS float8)", TEXT),
        "date": Reading(DATE, _IF_FINITE, DATE),
        "timestamp": Reading(TIMESTAMP, _IF_FINITE, TIMESTAMP),
        "timestamptz": Reading(INSTANT, _IF_FINITE, INSTANT),
        "time": Reading(TIME),
        "interval": Reading(DOUBLE, "(date_part('epoch', {0}) / 86400)", TEXT),
        "text|varchar|bpchar|char|name|citext|enum|uuid|inet|cidr|macaddr8?|bit|varbit|timetz|oid|unknown": Reading(
            TEXT, "CAST({0} AS text)"
        ),
    },
    as_double="CAST({0} AS float8)",
    as_text="CAST({0} AS text)",
    as_whole="CAST(NULLIF({0}, 'NaN') AS text)",
    exact='({0} COLLATE "C")',
    finite="abs({0}) < 'Infinity'",
    hash=f"(hash_record_extended(ROW({{0}}), 0) & {MASK})",
    draw=f"(hashtidextended(ctid, {{0}}) & {MASK})",
    can_draw=(
        "SELECT relkind IN ('r', 'm', 'p') AND has_table_privilege(oid, 'SELECT') "
        "FROM pg_catalog.pg_class WHERE oid = to_regclass({path})"
    ),
    grouping_sets=False,  # They are never run in parallel.
    fence="OFFSET '0'",  # A bare 0 would need a cast, and that would rule out a parallel plan.
    most_sums=150,
    begin=(
        "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET LOCAL lock_timeout = {milliseconds}",
        "SET LOCAL idle_in_transaction_session_timeout = 0",
        "SET LOCAL DateStyle = ISO",
    ),
    end=("ROLLBACK",),
    # The planner cannot tell how few cells a computed key has, and would sort the rows or compile for seconds.
    tuning=(
        "SET LOCAL enable_sort = off",
        "SET LOCAL hash_mem_multiplier = 16",
        "SET LOCAL jit_inline_above_cost = -1",
        "SET LOCAL jit_optimize_above_cost = -1",
    ),
    holds_state=True,
    column_names=(
        "SELECT CAST(attname AS text) FROM pg_catalog.pg_attribute "
        "WHERE attrelid = to_regclass({path}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    ),
)

COCKROACHDB = replace(
    POSTGRESQL,
    name="CockroachDB",
    native=f"{DRIVERS}.postgres:Psycopg",
    types={**POSTGRESQL.types, "date": Reading(DATE), "timestamp": Reading(TIMESTAMP), "timestamptz": Reading(INSTANT)},
    exact="CAST({0} AS bytea)",
    hash=None,
    begin=("BEGIN READ ONLY", "SET LOCAL lock_timeout = {milliseconds}"),
)

_MYSQL_DOUBLE = "({0} + 0e0)"  # MySQL 5.7 cannot CAST to DOUBLE.
_IF_REAL_DATE = "CASE WHEN TO_DAYS({0}) IS NOT NULL THEN {0} END"  # No driver can carry 0000-00-00.

MYSQL = Dialect(
    name="MySQL",
    session=f"{DRIVERS}.mysql:MySqlDbApi",
    native=f"{DRIVERS}.mysql:MySql",
    password_variable="MYSQL_PWD",
    sqlglot="mysql",
    quote=backticked,
    string=_mysql_string,
    instant="FROM_UNIXTIME({1})",  # MariaDB ignores a literal's offset.
    types={
        "tiny|short|int24|long|longlong|year": Reading(INTEGER),
        "unsigned": Reading(pa.uint64()),
        "bit": Reading(pa.uint64(), "CAST({0} AS UNSIGNED)"),
        "float": Reading(SINGLE, _MYSQL_DOUBLE),  # Selected plainly, it is rounded to six digits.
        "double": Reading(DOUBLE),
        "date|newdate": Reading(DATE, _IF_REAL_DATE, DATE),
        "datetime": Reading(TIMESTAMP, _IF_REAL_DATE, TIMESTAMP),
        # Selected plainly, it would come in the session's time zone.
        "timestamp": Reading(INSTANT, "CAST(NULLIF(UNIX_TIMESTAMP({0}), 0) * 1000000 AS SIGNED)"),
        "time": Reading(DOUBLE, "(TIME_TO_SEC({0}) / 86400e0)", TEXT),
        "null": Reading(TEXT, "CAST({0} AS CHAR)"),
        "text": Reading(TEXT),
    },
    as_double=_MYSQL_DOUBLE,
    as_text="CAST({0} AS CHAR)",
    as_whole="CAST({0} AS CHAR)",
    # Even the _bin collations ignore trailing spaces.
    exact="CAST(CAST({0} AS CHAR CHARACTER SET utf8mb4) AS BINARY)",
    # With longer keys the server groups on disk, at a quarter of the speed.
    exact_key="CAST(LEFT(CAST({0} AS CHAR CHARACTER SET utf8mb4), 64) AS BINARY)",
    longest_key=64,
    utc_day="FLOOR(UNIX_TIMESTAMP({0}) / 86400)",
    hash=f"(CRC32(CONCAT_WS(',', {{0}})) & {MASK})",
    hashed_number="QUOTE({0})",
    hashed_other="QUOTE(CAST({0} AS BINARY))",
    draw=f"(RAND({{0}}) * {HASHES})",
    grouping_sets=False,
    most_sums=40,
    begin=(
        "SET SESSION lock_wait_timeout = {seconds}",
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION READ ONLY",
    ),
    end=("ROLLBACK", "SET SESSION lock_wait_timeout = DEFAULT"),
    holds_state=(
        "SELECT COUNT(*) FROM information_schema.tables "
        "WHERE table_name = {name} AND table_schema = COALESCE({schema}, DATABASE()) AND engine = 'InnoDB'"
    ),
    column_names=INFORMATION_SCHEMA % "DATABASE()",
)

MARIADB = replace(MYSQL, name="MariaDB")

# Nothing is pushed down: SQLite's GROUP BY sorts, which takes twice as long as handing over the rows.
SQLITE = Dialect(
    name="SQLite",
    native=f"{DRIVERS}.sqlite:Sqlite",
    sqlglot="sqlite",
    compiler="sqlite",
    quote=backticked,  # In double quotes, a name that no column has would pass for text.
    booleans=("0", "1"),
    date="'{0}'",
    timestamp="'{0}'",
    instant="'{0}'",
    comparable_time="strftime('%Y-%m-%d %H:%M:%S', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))",
    as_text="CAST({0} AS TEXT)",
    exact="({0} COLLATE BINARY)",
)

DUCKDB = Dialect(
    name="DuckDB",
    native=f"{DRIVERS}.duck:DuckDb",
    sqlglot="duckdb",
    types={
        "boolean": Reading(BOOLEAN),
        "ubigint": Reading(pa.uint64()),
        "u?(tinyint|smallint|integer|bigint)": Reading(INTEGER),
        "float": Reading(SINGLE),
        "double": Reading(DOUBLE),
        "date": Reading(DATE, _IF_FINITE, DATE),
        "timestamp(_s|_ms)?": Reading(TIMESTAMP, _IF_FINITE, TIMESTAMP),
        "timestamp_ns": Reading(pa.timestamp("ns"), _IF_FINITE, pa.timestamp("ns")),
        "timestamp with time zone": Reading(INSTANT, _IF_FINITE, INSTANT),
        "time": Reading(TIME),
        "interval": Reading(DOUBLE, "(epoch({0}) / 86400)", TEXT),
        'varchar|enum|uuid|u?hugeint|bignum|bit|time with time zone|"?null"?': Reading(TEXT, "CAST({0} AS VARCHAR)"),
    },
    exact='({0} COLLATE "C")',
    finite="isfinite({0})",
    utc_day="floor(epoch({0}) / 86400)",
    hash=f"CAST(hash(hash({{0}})) & {MASK} AS BIGINT)",
    begin=("BEGIN TRANSACTION READ ONLY",),
    end=("ROLLBACK",),
    holds_state=True,
)

SQL_SERVER = Dialect(
    name="SQL Server",
    session=f"{DRIVERS}.warehouses:SqlServer",
    sqlglot="tsql",
    compiler="mssql",
    quote=_bracketed,
    plain_subqueries=True,
    string=_national_string,
    booleans=("0", "1"),
    date="CAST('{0}' AS DATE)",
    timestamp="CAST('{0}' AS DATETIME2)",
    instant="CAST('{0} +00:00' AS DATETIMEOFFSET)",
    types={
        "bit": Reading(BOOLEAN),
        "tinyint|smallint|int|bigint": Reading(INTEGER),
        "real": Reading(SINGLE),
        "float": Reading(DOUBLE),
        "(small)?money": Reading(DOUBLE, "CAST({0} AS FLOAT)"),
        "date": Reading(DATE),
        "(small)?datetime2?": Reading(TIMESTAMP),
        # pyodbc cannot carry a DATETIMEOFFSET.
        "datetimeoffset": Reading(INSTANT, "CAST(SWITCHOFFSET({0}, '+00:00') AS DATETIME2(6))"),
        "time": Reading(TIME),
        "n?(var)?char": Reading(TEXT),
        "n?text|uniqueidentifier": Reading(TEXT, "CAST({0} AS NVARCHAR(MAX))"),
    },
    as_double="CAST({0} AS FLOAT)",
    as_text="CAST({0} AS NVARCHAR(MAX))",
    # Every collation ignores trailing spaces, so a mark is put after them.
    exact="(CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2 + N'|')",
    from_exact="LEFT({0}, LEN({0}) - 1)",
    utc_day="CAST(SWITCHOFFSET({0}, '+00:00') AS DATE)",
    ln="LOG({0})",
    count="COUNT_BIG(*)",
    hash=f"(CAST(SUBSTRING(HASHBYTES('SHA2_256', CONCAT(N'', {{0}})), 1, 4) AS BIGINT) & {MASK})",
    hashed_number="CONCAT(CONVERT(VARCHAR(30), CAST({0} AS FLOAT), 2), N',')",
    hashed_other="CONCAT(CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2, N',')",
    most_sums=150,
    begin=("SET LOCK_TIMEOUT {milliseconds}",),
    end=("SET LOCK_TIMEOUT -1",),
    column_names=INFORMATION_SCHEMA % "SCHEMA_NAME()",
)
