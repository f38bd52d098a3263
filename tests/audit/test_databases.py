from contextlib import contextmanager

import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors import table
from fairast_connectors.sql.session import Session
from fairast_scale.synthetic import lending_table
from tests import servers
from tests.audit.frames import assert_close, audit
from tests.databases.engines import DuckDB, SQLite

LOANS = lending_table(12_000, decisions=True)
SPEC = {"label": "repaid", "favorable": "yes", "protected": ["sex", "ethnicity"], "id": "applicant_id"}


@pytest.fixture(scope="module", params=["postgres", "mariadb", "duckdb", "sqlite"])
def url(request, tmp_path_factory):
    @contextmanager
    def embedded():
        engine = SQLite if request.param == "sqlite" else DuckDB
        yield engine(tmp_path_factory.mktemp("database") / f"loans.{request.param}")

    with getattr(servers, request.param, embedded)() as database:
        database.load("loans", LOANS)
        yield database.url


@pytest.fixture
def fetched(monkeypatch):
    """Make the table several parts, and list the size of every result that leaves the database."""
    sizes, fetch = [], Session.fetch

    def counting(backend, *arguments) -> pa.Table:
        rows = fetch(backend, *arguments)
        sizes.append(len(rows))
        return rows

    monkeypatch.setattr(table, "PART_ROWS", 3000)
    monkeypatch.setattr(Session, "fetch", counting)
    return sizes


@pytest.mark.parametrize(
    "options",
    [
        {"decision": "approved", "weight": "income", "by": "purpose", "control": "age"},
        {"score": "credit_score", "cutoff": 680},
        {"score": "income", "preset": "ll144"},
    ],
)
@pytest.mark.parametrize("identifier", [None, "debt_ratio"])
def test_a_database_gives_the_same_tables_as_memory(url, options, identifier):
    spec = {**SPEC, "id": identifier}
    assert_close(audit(fs.read(url, table="loans"), spec, **options)["tables"], audit(LOANS, spec, **options)["tables"])


@pytest.mark.parametrize("url", ["postgres", "mariadb", "duckdb"], indirect=True)
def test_only_counts_and_a_repeatable_sample_leave_the_database(url, fetched):
    def run(**options):
        return audit(
            fs.read(url, table="loans"),
            {**SPEC, "id": None},
            decision="approved",
            search=True,
            search_rows=2000,
            **options,
        )

    result = run()
    assert 1800 < result["searched_rows"] <= min(2000, sum(fetched))
    assert sum(fetched) < 2500
    assert result["proxies"][0]["feature"] == "employment"
    assert run()["proxies"] == result["proxies"] != run(seed=1)["proxies"]


def test_a_negative_weight_is_refused_though_the_database_did_the_counting(url):
    loans = fs.read(url, query="SELECT sex AS g, homeowner AS d, age - 21 AS w FROM loans")
    with pytest.raises(fs.InputError, match="holds -1"):
        audit(loans, weight="w")
