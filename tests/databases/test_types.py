"""Each engine's own types: what they become, and which are left out."""

import datetime as dt

import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors.sql.drivers.sqlite import Sqlite

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
NOON = dt.datetime(2020, 6, 1, 12)
NOON_UTC = NOON.replace(tzinfo=dt.UTC)
LEFT_OUT = object()

STANDARD = [
    ("smallint", "-3", -3),
    ("real", "0.5", 0.5),
    ("numeric(6, 2)", "1234.56", 1234.56),
    ("numeric(18, 0)", "123456789012345678", 123456789012345678),
    ("numeric(38, 0)", "7", 7),
    ("numeric(25, 0)", "1234567890123456789012345", "1234567890123456789012345"),
    ("uuid", f"'{UUID}'", UUID),
    ("char(4)", "'ab'", "ab"),
    ("json", "'{}'", LEFT_OUT),
]
POSTGRES_LIKE = [
    *STANDARD,
    ("boolean", "false", False),
    ("mood", "'calm'", "calm"),
    ("timestamptz", "'2020-06-01 14:00+02'", NOON_UTC),
    ("timestamp", "'2020-06-01 12:00'", NOON),
    ("timestamp", "'infinity'", None),
    ("date", "'-infinity'", None),
    ("time", "'12:00'", dt.time(12)),
    ("interval", "'36 hours'", 1.5),
    ("bytea", "'x'", LEFT_OUT),
    ("int[]", "ARRAY[1]", LEFT_OUT),
]


def check_types(database, cases, *setup):
    """The first row is all NULL, so no type can come from it."""
    names = [f"c{at}" for at in range(len(cases))]
    declared, literals, expected = zip(*cases, strict=True)
    database.execute(
        "DROP TABLE IF EXISTS typed",
        *setup,
        f"CREATE TABLE typed ({', '.join(map(' '.join, zip(names, declared, strict=True)))})",
        f"INSERT INTO typed VALUES ({', '.join(['NULL'] * len(cases))}), ({', '.join(literals)})",
    )
    table = fs.read(database.url, table="typed")
    blank, found = sorted(table.to_arrow().to_pylist(), key=lambda row: row["c0"] is not None)
    wanted = {name: value for name, value in zip(names, expected, strict=True) if value is not LEFT_OUT}
    assert (set(blank.values()), found) == ({None}, wanted)
    assert list(map(type, found.values())) == list(map(type, wanted.values()))
    for name in set(names) - set(wanted):
        assert repr(name) in table.notes[0]
        with pytest.raises(fs.InputError, match="JSON, binary data"):
            table.to_arrow([name])
    return table


def test_postgres(postgres):
    own = [
        ("positive", "7", 7),
        ("numeric", "0.00000012", 1.2e-7),
        ("numeric(3, 0)", "'NaN'", None),
        ("numeric", "1234567890123456789", "1234567890123456789"),
        ("money", "12.5", 12.5),
        ("inet", "'127.0.0.1'", "127.0.0.1/32"),
        ("jsonb", "'{}'", LEFT_OUT),
        ("point", "'(1,2)'", LEFT_OUT),
    ]
    setup = ["CREATE TYPE mood AS ENUM ('calm')", "CREATE DOMAIN positive AS int CHECK (VALUE > 0)"]
    check_types(postgres, POSTGRES_LIKE + own, "DROP TYPE IF EXISTS mood, positive", *setup)


def test_duckdb(duck):
    own = [("ubigint", str(2**64 - 1), 2**64 - 1), ("hugeint", "5", "5"), ("struct(a int)", "{a: 1}", LEFT_OUT)]
    check_types(duck, POSTGRES_LIKE + own, "CREATE TYPE mood AS ENUM ('calm')")


def test_the_generic_path(generic_postgres):
    cases = [case for case in POSTGRES_LIKE if case[2] is not None and case[0] not in ("char(4)", "mood", "interval")]
    check_types(generic_postgres, [*cases, ("interval", "'36 hours'", dt.timedelta(hours=36))])


@pytest.mark.parametrize("options", ["", "?read_timeout=60"], ids=["connectorx", "pymysql"])
@pytest.mark.parametrize("server", ["mariadb", "mysql"], indirect=True)
def test_mysql_and_mariadb(server, monkeypatch, options):
    own = [
        ("boolean", "2", 2),
        ("bigint unsigned", str(2**64 - 1), 2**64 - 1),
        ("bit(3)", "5", 5),
        ("year", "2020", 2020),
        ("enum('calm')", "'calm'", "calm"),
        ("varchar(9) CHARACTER SET latin1 COLLATE latin1_bin", "'é'", "é"),
        ("longtext", "'long'", "long"),
        ("timestamp NULL", "'2020-06-01 14:00'", NOON_UTC),
        ("datetime", "'2020-06-01 12:00'", NOON),
        ("datetime", "'0000-00-00 00:00'", None),
        ("date", "'2020-06-00'", None),
        ("time", "'36:00'", 1.5),
        ("blob", "'x'", LEFT_OUT),
        ("varbinary(3)", "'x'", LEFT_OUT),
    ]
    monkeypatch.setattr(server, "url", server.url + options)
    cases = [case for case in STANDARD if case[0] != "uuid"] + own
    check_types(server, cases, "SET time_zone = '+02:00', sql_mode = ''")


def test_text_taken_from_json_is_text(mysql):
    mysql.execute("CREATE TABLE documents (doc json)", """INSERT INTO documents VALUES ('{"sex": "F"}')""")
    table = fs.read(mysql.url, query="SELECT doc->>'$.sex' AS sex, doc->'$.sex' AS quoted FROM documents")
    assert table.to_arrow().to_pylist() == [{"sex": "F"}]


def test_trino(trino):
    cases = [
        ("tinyint", "TINYINT '-3'", -3),
        ("real", "REAL '0.5'", 0.5),
        ("decimal(6, 2)", "1234.56", 1234.56),
        ("decimal(38, 0)", "7", 7),
        ("decimal(25, 0)", "DECIMAL '1234567890123456789012345'", "1234567890123456789012345"),
        ("uuid", f"UUID '{UUID}'", UUID),
        ("char(4)", "'ab'", "ab"),
        ("timestamp(9)", "TIMESTAMP '2020-06-01 12:00:00'", NOON),
        ("timestamp with time zone", "TIMESTAMP '2020-06-01 14:00:00 Europe/Paris'", NOON_UTC),
        ("time", "TIME '12:00:00'", dt.time(12)),
        ("interval day to second", "INTERVAL '36' HOUR", 1.5),
        ("json", "JSON '{}'", LEFT_OUT),
        ("array(integer)", "ARRAY[1]", LEFT_OUT),
        ("row(a varchar)", "ROW(ROW('x'))[1]", LEFT_OUT),
        ("varbinary", "X'00'", LEFT_OUT),
    ]
    check_types(trino, cases)


def test_clickhouse(clickhouse):
    cases = [
        ("Int8", "-3", -3),
        ("UInt64", str(2**64 - 1), 2**64 - 1),
        ("Int128", "5", "5"),
        ("Bool", "true", True),
        ("Float32", "0.5", 0.5),
        ("Decimal(6, 2)", "1234.56", 1234.56),
        ("Decimal(38, 0)", "7", 7),
        ("UUID", f"'{UUID}'", UUID),
        ("Enum8('calm' = 1)", "'calm'", "calm"),
        ("FixedString(4)", "'ab'", "ab"),
        ("Date", "'2020-06-01'", NOON.date()),
        ("DateTime('Europe/Paris')", "'2020-06-01 14:00:00'", NOON_UTC),
        ("DateTime64(9, 'UTC')", "'2020-06-01 12:00:00'", NOON_UTC),
    ]
    nullable = [(f"Nullable({declared})", *rest) for declared, *rest in cases]
    check_types(clickhouse, [*nullable, ("Array(String)", "['x']", LEFT_OUT), ("Map(String, Int8)", "map()", LEFT_OUT)])


def test_snowflake(snowflake):
    cases = [
        ("number(38, 0)", "7", 7),
        ("number(6, 2)", "1234.56", 1234.56),
        ("float", "0.5", 0.5),
        ("boolean", "true", True),
        ("date", "'9999-12-31'", dt.date.max),
        ("variant", "'{}'", LEFT_OUT),
    ]
    check_types(snowflake, cases)


def test_sqlite(sqlite):
    cases = [
        ("boolean", "1", True),
        ("boolean", "2", 2),
        ("integer", "1.5", 1.5),
        ("real", "0.30000000000000004", 0.30000000000000004),
        ("real", "'n/a'", "n/a"),
        ("text", "7", "7"),
        ("", "7", 7),
        ("date", "'2020-06-01'", NOON.date()),
        ("date", "'2020-02-31'", "2020-02-31"),
        ("datetime", "'2020-06-01 12:00:00.000000'", NOON),
        ("timestamp", "'2020-06-01T14:00:00+02:00'", NOON_UTC),
        ("timestamp", "1591012800", 1591012800.0),
        ("json", "'{}'", LEFT_OUT),
        ("blob", "x'00'", LEFT_OUT),
        ("", "x'00'", LEFT_OUT),
    ]
    check_types(sqlite, cases)


def test_a_sqlite_column_may_change_type_late(sqlite):
    sqlite.load("mixed", pa.table({"a": range(2_000), "b": range(2_000)}))
    sqlite.execute("INSERT INTO mixed VALUES (0.5, 'n/a')")
    rows = fs.read(sqlite.url, query="SELECT a, b, a + 1 AS c FROM mixed").to_arrow()
    assert rows.take([7, 2_000]).to_pydict() == {"a": [7.0, 0.5], "b": ["7", "n/a"], "c": [8.0, 1.5]}


@pytest.mark.parametrize("rows", [3, 2_000], ids=["in the first batch", "later"])
def test_a_sqlite_column_may_change_type_as_the_read_begins(sqlite, monkeypatch, rows):
    sqlite.load("mixed", pa.table({"a": range(rows)}))
    settle = Sqlite.settle

    def settle_then_write(self, columns):
        settled = settle(self, columns)
        sqlite.execute(f"UPDATE mixed SET a = 'n/a' WHERE rowid = {rows}")
        return settled

    monkeypatch.setattr(Sqlite, "settle", settle_then_write)
    assert fs.read(sqlite.url, table="mixed").to_arrow()["a"].to_pylist() == [*map(str, range(rows - 1)), "n/a"]
