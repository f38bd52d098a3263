from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import fairast_scale as fs
from tests import servers

_numbers = count()


@pytest.fixture(scope="package")
def postgres():
    with servers.postgres() as server:
        yield server


@pytest.fixture
def save(request, tmp_path):
    """Write columns to a kind of source, and open them there."""

    def save(kind, columns, **options):
        rows, name = pa.table(columns), f"t{next(_numbers)}"
        if kind == "postgres":
            server = request.getfixturevalue("postgres")
            server.load(name, rows)
            for each in (field for field in rows.schema if pa.types.is_decimal(field.type)):
                declared = f"numeric({each.type.precision}, {each.type.scale})"
                server.execute(f"ALTER TABLE {name} ALTER {each.name} TYPE {declared}")
            return fs.read(server.url, table=name, **options)
        path = tmp_path / f"{name}.{kind}"
        csv.write_csv(rows, path) if kind == "csv" else pq.write_table(rows, path)
        return fs.read(path, **options)

    return save


@pytest.fixture(params=["csv", "parquet", "postgres"])
def store(request, save):
    return lambda columns, **options: save(request.param, columns, **options)


@pytest.fixture(params=["csv", "parquet"])
def file(request, save):
    return lambda columns, **options: save(request.param, columns, **options)
