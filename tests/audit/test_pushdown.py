"""Amounts and regressions give the same figures when a database takes the sums."""

from contextlib import contextmanager

import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_scale.analyses.audit.controls.passes import DesignSums
from tests import servers
from tests.audit.frames import audit, leaves
from tests.audit.test_controls import CONTROLS, staff
from tests.databases.engines import DuckDB

STAFF = pa.Table.from_pandas(staff(3000).assign(h=["x", "y", None] * 1000), preserve_index=False)


@pytest.fixture(scope="module", params=["postgres", "duckdb"])
def url(request, tmp_path_factory):
    @contextmanager
    def embedded():
        yield DuckDB(tmp_path_factory.mktemp("database") / "staff.duckdb")

    with getattr(servers, request.param, embedded)() as database:
        database.load("staff", STAFF)
        yield database.url


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ({}, {"amount": "pay", "log": True, "weight": "w"}),
        ({"protected": ["g", "h"], "bins": "x=1000,1002"}, {"amount": "pay"}),
        ({}, {"decision": "d", "weight": "w"}),
        ({}, {"score": "pay", "cutoff": 48, "by": "h", "control": ["x", "site"]}),
    ],
)
def test_a_database_takes_a_regressions_sums_and_gives_the_same_figures(url, spec, options, monkeypatch):
    options = {"control": CONTROLS, "search_rows": 500, **options}
    expected, sizes, chunk = audit(STAFF, spec, **options), [], DesignSums.chunk
    monkeypatch.setattr(DesignSums, "chunk", lambda self, batch: sizes.append(len(batch)) or chunk(self, batch))
    found = audit(fs.read(url, table="staff"), spec, **options)
    assert max(sizes, default=0) <= 500
    for one, other in zip(leaves(found["tables"]), leaves(expected["tables"]), strict=True):
        assert one == (pytest.approx(other, rel=1e-8, abs=1e-12) if isinstance(other, float) else other)
