"""The drivers of warehouses, each by its own path to Arrow and its own way to cancel."""

from __future__ import annotations

import re
import uuid
from contextlib import closing
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import registry
from sqlalchemy.engine.default import DefaultDialect

from fairast_connectors.sql.drivers.dbapi import DbApi, Typed, type_name, typed
from fairast_connectors.sql.expressions import Statement
from fairast_connectors.sql.session import Batches, Described, batch_rows


class Athena(Typed):
    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        """Only the cursor of ``awsathena+arrow://`` has Arrow."""
        with self.result(statement) as result:
            yield from (
                [self.cursor.as_arrow()] if hasattr(self.cursor, "as_arrow") else self.through_python(result, schema)
            )


class ClickHouse(Typed):
    tag = ""
    """The comment by which the running statement can be found."""

    def create_engine(self, url: sa.URL) -> sa.Engine:
        # clickhouse-connect is the makers' own driver, and speaks the same HTTP as clickhouse-sqlalchemy.
        is_http = url.drivername in ("clickhouse", "clickhouse+http")
        return super().create_engine(url.set(drivername="clickhousedb") if is_http else url)

    def describe(self, statement: Statement) -> Described:
        # Even this works out a query's scalar subqueries.
        described = self.execute(self._tagged(f"DESCRIBE ({self.source.render(statement)})"))
        return [(name, _unwrapped(declared)) for name, declared, *_ in described]

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        tagged = self._tagged(self.source.render(statement))
        if hasattr(self.driver_connection, "client"):
            with self.driver_connection.client.query_arrow_stream(tagged) as stream:
                yield from stream
        else:
            yield from super().batches(tagged, schema)

    def _tagged(self, sql: str) -> str:
        self.tag = f"/* fairast {uuid.uuid4().hex} */"
        return f"{self.tag} {sql}"

    def cancel(self) -> None:
        if self.tag:
            with self.engine.connect() as other:
                other.exec_driver_sql(f"KILL QUERY WHERE startsWith(query, {self.dialect.string(self.tag)}) ASYNC")


def _unwrapped(declared: str) -> str:
    while wrapped := re.fullmatch(r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", declared):
        declared = wrapped[1]
    return declared


class SnowflakeConnector(DefaultDialect):
    """Lets SQLAlchemy connect with the bare connector. snowflake-sqlalchemy works only with older SQLAlchemy."""

    name = "snowflake"
    supports_statement_cache = False

    @classmethod
    def import_dbapi(cls) -> Any:
        import snowflake.connector

        return snowflake.connector

    def create_connect_args(self, url: sa.URL) -> Any:
        """Read ``snowflake://user@account/database/schema?warehouse=...`` as snowflake-sqlalchemy does."""
        database, _, schema = (url.database or "").partition("/")
        host = url.host or ""
        place: dict[str, Any] = {"account": host}
        if url.port or ".snowflakecomputing." in host:
            place = {"account": host.partition(".")[0], "host": host, "port": url.port}
        given = {"user": url.username, "password": url.password, "database": database, "schema": schema, **place}
        # By default the connector asks each cloud's metadata service where it is running, for its own statistics.
        defaults = {"application": "fairast", "login_timeout": 60, "platform_detection_timeout_seconds": 0.0}
        return [], defaults | {name: value for name, value in given.items() if value} | typed(url.query)

    def do_rollback(self, dbapi_connection: Any) -> None:
        """Statements are only ever selects, outside any transaction."""


registry.register("fairast_snowflake", __name__, SnowflakeConnector.__name__)


class Snowflake(Typed):
    def create_engine(self, url: sa.URL) -> sa.Engine:
        return super().create_engine(url.set(drivername="fairast_snowflake"))

    def name_of(self, type_code: Any) -> str:
        from snowflake.connector.constants import FIELD_ID_TO_NAME

        return str(FIELD_ID_TO_NAME[type_code])

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        from snowflake.connector import NotSupportedError

        with self.result(statement) as result:
            try:
                # In nanoseconds, 9999-12-31 would overflow.
                tables = self.cursor.fetch_arrow_batches(force_microsecond_precision=True)
            except (NotSupportedError, AttributeError, TypeError):  # The account sends JSON, or the connector is old.
                tables = self.through_python(result, schema)
            yield from tables

    def cancel(self) -> None:
        with closing(self.driver_connection.cursor()) as other:
            other.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(self.driver_connection.session_id)})")


class BigQuery(DbApi):
    """Runs jobs through the client, since the DB-API cursor can neither cancel nor deliver Arrow."""

    job: Any = None

    @property
    def client(self) -> Any:
        return getattr(self.driver_connection, "_client", None)

    def describe(self, statement: Statement) -> Described:
        if self.client is None:
            return super().describe(statement)
        fields = self._rows(statement).schema
        return [
            (each.name, "array" if each.mode == "REPEATED" else type_name(each.field_type, each.precision, each.scale))
            for each in fields
        ]

    def _rows(self, statement: Statement) -> Any:
        self.job = self.client.query(self.source.render(statement))
        return self.job.result()

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        if self.client is None:
            yield from super().batches(statement, schema)
        else:
            storage = getattr(self.driver_connection, "_bqstorage_client", None)
            yield from self._rows(statement).to_arrow_iterable(bqstorage_client=storage)

    def cancel(self) -> None:
        self.job.cancel()


class Databricks(Typed):
    def describe(self, statement: Statement) -> Described:
        """The description calls both kinds of timestamp alike. Arrow tells them apart."""
        with self.result(statement):
            described, kinds = self.cursor.description, self.cursor.fetchall_arrow().schema.types
        local = [pa.types.is_timestamp(kind) and not kind.tz for kind in kinds]
        return [
            (each[0], "timestamp_ntz" if is_local else type_name(each[1], each[4], each[5]))
            for each, is_local in zip(described, local, strict=True)
        ]

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        with self.result(statement):
            while len(rows := self.cursor.fetchmany_arrow(batch_rows(len(schema)))):
                yield rows


class SqlServer(DbApi):
    def describe(self, statement: Statement) -> Described:
        self.execute(statement)  # The function below would hide an error.
        literal = self.dialect.string(self.source.render(statement))
        function = f"sys.dm_exec_describe_first_result_set({literal}, NULL, 0)"
        described = self.execute(f"SELECT name, system_type_name FROM {function} ORDER BY column_ordinal")
        return [(name, declared or "") for name, declared in described]
