"""Trino, ClickHouse and a stand-in for Snowflake, behind the interface of the test servers."""

import json
import os
import re
import shutil
import signal
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest import mock

import pyarrow as pa
from pyarrow import parquet

from tests.databases.engines import quoted
from tests.servers import USER, Server, running
from tests.support import need

_TRINO_TYPES = {"bool": "boolean", "int": "bigint", "float": "real", "double": "double", "date": "date"}
_TRINO_TYPES |= {"timestamp.*tz": "timestamp(6) with time zone", "timestamp": "timestamp(6)", "": "varchar"}


def _trino_type(kind):
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    return next(name for pattern, name in _TRINO_TYPES.items() if re.match(pattern, str(kind)))


class Trino(Server):
    """One node, with a catalog in memory and one of Iceberg tables. Its default time zone is not UTC."""

    scheme, stop_signal = "trino", signal.SIGKILL
    java = ("-Xmx1G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
    memory = "512MB"

    def create(self):
        self.owner, self.url = {}, f"trino://{USER}@127.0.0.1:{self.port}/memory/default"
        self.prefix = Path(shutil.which("trino-server")).parent.parent
        rules = {"tables": [{"user": "intern", "privileges": ["SELECT"], "columns": [{"name": "ssn", "allow": False}]}]}
        rules["tables"].append({"privileges": ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"]})
        settings = {
            "config.properties": f"""
                node.environment=test
                node.bind-ip=127.0.0.1
                node.internal-address=127.0.0.1
                http-server.http.port={self.port}
                http-server.log.enabled=false
                discovery.uri=http://127.0.0.1:{self.port}
                query.max-length=100000000
                query.max-history=1000""",
            "access-control.properties": "access-control.name=file\nsecurity.config-file=etc/rules.json",
            "rules.json": json.dumps(rules),
            "catalog/memory.properties": f"connector.name=memory\nmemory.max-data-per-node={self.memory}",
            "catalog/lake.properties": f"""
                connector.name=iceberg
                iceberg.catalog.type=TESTING_FILE_METASTORE
                hive.metastore.catalog.dir=file://{self.folder}/lake""",
        }
        (self.folder / "etc/catalog").mkdir(parents=True)
        for name, text in settings.items():
            (self.folder / "etc" / name).write_text(re.sub(r"(?m)^ +", "", text))
        # It would load all fifty connectors.
        (self.folder / "plugin").mkdir()
        for name in ("memory", "iceberg"):
            (self.folder / "plugin" / name).symlink_to(self.prefix / "opt/trino-server/plugin" / name)
        self.start()

    def command(self):
        properties = [
            "-Dconfig=etc/config.properties",
            "-Djdk.attach.allowAttachSelf=true",
            "-Duser.timezone=Asia/Tokyo",
        ]
        library = self.prefix / "opt/trino-server/lib/*"
        return [self.prefix / "bin/java", *self.java, *properties, "-cp", library, "io.trino.server.TrinoServer"]

    def _ready(self):
        if self.process.poll() is None and "SERVER STARTED" not in (self.folder / "log").read_text():
            return False
        # It answers for some seconds before it knows that its own node can run tasks.
        if super()._ready():
            with suppress(Exception):
                return self.execute("CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS n", "SELECT count(*) FROM ready")
        return False

    def connect(self):
        from trino import dbapi

        return dbapi.connect("127.0.0.1", self.port, USER, catalog="memory", schema="default", max_attempts=1)

    def execute(self, *statements):
        with closing(self.connect()) as connection:
            return [list(map(tuple, connection.cursor().execute(each).fetchall())) for each in statements][-1]

    def load(self, name, rows):
        cells = zip(*(column.cast(pa.string()).to_pylist() for column in rows.columns), strict=True)
        text = json.dumps(list(map(list, cells))).replace("'", "''")
        values = []
        for at, field in enumerate(rows.schema, 1):
            cell = f"cells[{at}]"
            if pa.types.is_floating(field.type):
                cell = f"replace(replace({cell}, 'inf', 'Infinity'), 'nan', 'NaN')"
            values.append(f"CAST({cell} AS {_trino_type(field.type)}) AS {quoted(field.name)}")
        self.execute(
            f"DROP TABLE IF EXISTS {quoted(name)}",
            f"CREATE TABLE {quoted(name)} AS SELECT {', '.join(values)} "
            f"FROM UNNEST(CAST(json_parse('{text}') AS array(array(varchar)))) AS loaded (cells)",
        )


class ClickHouse:
    """The whole engine, in this process. It lasts for as long as one client is open."""

    scheme, url = "clickhousedb", "clickhousedb://?interface=chdb"

    def __init__(self, client):
        self.client = client

    def execute(self, *statements):
        for statement in statements[:-1]:
            self.client.command(statement)
        if statements[-1].startswith("SELECT"):
            return self.client.query(statements[-1]).result_rows
        return self.client.command(statements[-1])

    def load(self, name, rows):
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            parquet.write_table(rows, file.name)
            self.execute(
                f"DROP TABLE IF EXISTS {quoted(name)} SYNC",
                f"CREATE TABLE {quoted(name)} ENGINE = MergeTree ORDER BY () AS SELECT * FROM file('{file.name}')",
            )


class FakeSnow(Server):
    """Speaks Snowflake's protocol to the real connector, and runs the statements on DuckDB.

    It sends a NULL timestamp as 1970, and keeps a NUMBER(38, 0) in 64 bits.
    """

    scheme, stop_signal = "snowflake", signal.SIGKILL

    def create(self):
        self.owner = {}
        self.url = self.url.replace("/warehouse", "/warehouse/public?protocol=http&account=fake&network_timeout=15")
        self.start()

    def command(self):
        return ["fakesnow", "--server", "--host", "127.0.0.1", "--port", str(self.port)]

    def _ready(self):
        log = (self.folder / "log").read_text()
        return ("Uvicorn running" in log or "Traceback" in log) and super()._ready()

    def connect(self):
        from snowflake import connector

        place = {
            "host": "127.0.0.1",
            "port": self.port,
            "protocol": "http",
            "database": "warehouse",
            "schema": "public",
        }
        return connector.connect(user=USER, password=self.password, account="fake", network_timeout=60, **place)

    def load(self, name, rows):
        """Store plain names in upper case, as they would be if nobody quoted them."""

        def folded(word):
            return word.upper() if re.fullmatch(r"[a-z_][a-z0-9_]*", word) else word

        path = self.folder / "loaded.parquet"
        doubles = [each.with_type(pa.float64()) if each.type == pa.float32() else each for each in rows.schema]
        parquet.write_table(rows.cast(pa.schema(doubles)).rename_columns(list(map(folded, rows.column_names))), path)
        self.execute(f"CREATE OR REPLACE TABLE {quoted(folded(name))} AS SELECT * FROM read_parquet('{path}')")


def trino(kind=Trino):
    need(shutil.which("trino-server"), "Trino is not on the PATH (conda-forge: trino-server)")
    return running(kind)


@contextmanager
def clickhouse():
    import clickhouse_connect

    with closing(clickhouse_connect.get_client(interface="chdb")) as client:
        yield ClickHouse(client)


@contextmanager
def snowflake():
    need(shutil.which("fakesnow"), "fakesnow is not on the PATH (PyPI: fakesnow[server], in an environment of its own)")
    # The connector would otherwise ask each cloud's metadata service where it is running.
    with mock.patch.dict(os.environ, SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true"), running(FakeSnow) as server:
        yield server
