"""Every dialect's statements, checked by sqlglot's parser and name resolver. Many of the engines cannot run here."""

import datetime as dt
from dataclasses import replace

import pyarrow as pa
import pytest
import sqlalchemy as sa
import sqlglot
from hypothesis import given
from hypothesis import strategies as st
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

from fairast_connectors.aggregation import Bins, GroupBy, Linear, LogBins, Logistic, Lookup, Number, Period, Value
from fairast_connectors.sql import sampling
from fairast_connectors.sql.columns import column_of
from fairast_connectors.sql.conditions import OneOf, Window
from fairast_connectors.sql.dialect import BOOLEAN, DATE, DOUBLE, INSTANT, TEXT, TIMESTAMP, Reading
from fairast_connectors.sql.dialects import BUILT_IN, dialect_of
from fairast_connectors.sql.expressions import selecting
from fairast_connectors.sql.grouping import GroupedSelect
from fairast_connectors.sql.source import Source

DIALECTS = {each.name: each for each in BUILT_IN.values()}
KINDS = {
    "sex": TEXT,
    "Mixed Case": TEXT,
    "score": DOUBLE,
    "hired": BOOLEAN,
    "day": DATE,
    "at": TIMESTAMP,
    "seen": INSTANT,
}
DAYS = dt.date(2024, 2, 1), dt.date(2024, 3, 1)
SCORE = Number("score", frozenset({"-1"}))
LOGIT = Linear((SCORE, Number("hired"), Lookup(Value("sex"), (1.0,), pa.array(["o'b"]))), (1.0, -2.0, 3e-9))
QUERIES = [
    GroupBy((Value("sex"), Period("seen", "month"), Bins(SCORE, (0.5,))), (Logistic(LOGIT),), (SCORE,)),
    GroupBy((Value("Mixed Case"), Period("at", "day"), LogBins(SCORE, 0.5, 0.1, 64.0)), (Number("score", log=True),)),
]


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return DIALECTS[request.param]


def stored(name, dialect):
    """Return a name as the engine keeps one that was created without quotes, if it could be."""
    return name.upper() if dialect.folds_to_upper and name.islower() else name


def columns_in(dialect):
    return {name: column_of(name, stored(name, dialect), Reading(kind), dialect) for name, kind in KINDS.items()}


def statements(source):
    dialect, columns = source.dialect, columns_in(source.dialect)
    conditions = [Window(name, *DAYS) for name in ("day", "at", "seen", "sex")]
    conditions += [
        OneOf("sex", ["a", None]),
        OneOf("Mixed Case", ["é"]),
        OneOf("hired", [True]),
        OneOf("score", [-0.1]),
    ]
    rows = replace(source, conditions=tuple(each.sql(columns[each.column], dialect) for each in conditions)).rows()
    yield selecting(rows, [each.value for each in columns.values()]).limit(0)
    if dialect.hash:
        every = list(columns.values())
        grouping = GroupedSelect(QUERIES, columns, dialect, checksums=[tuple(columns)])
        yield grouping.statement(rows).limit(9)
        yield grouping.forecast(rows.limit(9))
        if dialect.grouping_sets:
            yield GroupedSelect(QUERIES, columns, dialect, apart=True).statement(rows)
        yield GroupedSelect([GroupBy(())], columns, dialect, described=["score", "hired", "day"]).statement(rows)
        yield selecting(rows.where(sampling.draw(every, dialect, 1) < sampling.threshold(0.1)), [every[0].value])
        yield sampling.thinning(rows, every, dialect, 0.1, 1)


def resolved(sql, dialect):
    """Parse a statement, and find every name in it as the engine would."""
    quoted = {dialect.quote(stored(name, dialect)): "text" for name in KINDS}
    path = [dialect.quote(stored(name, dialect)) for name in ("bank", "risk", "loans")]
    tree = sqlglot.parse_one(sql, dialect.sqlglot)
    return qualify(tree, dialect=dialect.sqlglot, schema={path[0]: {path[1]: {path[2]: quoted}}})


@pytest.mark.parametrize("travelling", [False, True])
def test_every_statement_parses_and_its_names_resolve(dialect, travelling):
    source = Source(dialect, "bank.risk.loans", None, None, moment=17 if travelling and dialect.as_of else None)
    for statement in statements(source):
        tables = resolved(source.render(statement), dialect).find_all(exp.Table)
        assert [table.name.lower() for table in tables] == ["loans"]


def test_the_resolver_refuses_a_name_in_the_wrong_case():
    with pytest.raises(sqlglot.errors.OptimizeError):
        resolved('SELECT "sex" FROM bank.risk.loans', DIALECTS["Snowflake"])


@pytest.mark.parametrize(
    ("typed", "expected"), [("loans", '"LOANS"'), ("Loans", '"Loans"'), ('"loans"', '"loans"'), ("a.b c", '"A"."b c"')]
)
def test_snowflake_folds_a_name_that_is_typed_in_lower_case(typed, expected):
    assert Source(DIALECTS["Snowflake"], typed, None, None).quoted == expected


def test_oracle_gets_names_as_its_own_dialect_writes_them():
    oracle = dialect_of("oracle")
    column = column_of("applied", "applied", Reading(DATE), oracle)
    rows = Source(oracle, "risk.loans", None, None, (Window("applied", *DAYS).sql(column, oracle),)).rows()
    sql = str(rows.compile(dialect=sa.make_url("oracle://").get_dialect()()))
    assert qualify(sqlglot.parse_one(sql, "oracle"), dialect="oracle", schema={"RISK": {"LOANS": {"APPLIED": "date"}}})


@pytest.mark.parametrize(
    "query",
    [
        "WITH kept AS (SELECT TOP 9 * FROM bank.risk.loans ORDER BY score) SELECT * FROM kept ORDER BY score -- end",
        "SELECT * FROM bank.risk.loans WITH (NOLOCK) ORDER BY score;",
        "SELECT TOP 5 * FROM bank.risk.loans ORDER BY score",
    ],
)
def test_sql_server_gets_no_with_and_no_bare_order_in_a_subquery(query):
    source = Source(DIALECTS["SQL Server"], None, query, None)
    for statement in statements(source):
        tree = resolved(source.render(statement), source.dialect)
        assert all(each.parent is tree for each in tree.find_all(exp.With))
        for order in tree.find_all(exp.Order):
            assert bool(order.parent.args.get("limit")) != bool(order.parent.args.get("offset"))


@given(text=st.text("a'\"`\\[]$%:?{}\n é", min_size=1))
def test_no_value_or_name_breaks_out_of_its_quotes(text):
    for dialect in DIALECTS.values():
        name = text.replace("\n", "")
        sql = f"SELECT {dialect.string(text)} AS {dialect.quote(name + 'x')}"
        [selected] = sqlglot.parse_one(sql, dialect.sqlglot).expressions
        value = selected.this
        found = bytes.fromhex(value.expression.name).decode() if isinstance(value, exp.Introducer) else value.name
        assert found.replace("$\\u007B", "${") == text, dialect.name
        assert selected.alias == name + "x", dialect.name
