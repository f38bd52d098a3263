import os
import sys

import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import fairast_scale as fs
from fairast_connectors.output.write import check_writable, read_bytes, write_bytes, write_table
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.lake.writers import iceberg_table
from tests.support import fairast, fairast_json

LOANS = lending_table(1000)
ROLES = ["--label", "repaid", "--favorable", "yes", "--protected", "sex"]
SECRET = "dummy-secret"


@pytest.fixture(scope="module")
def store():
    """An S3 server on loopback, with the bucket ``loans``."""
    import s3fs
    from moto.s3.models import s3_backends
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    s3_backends.reset()  # Buckets belong to the process, so an earlier module's would still be there.
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        s3fs.S3FileSystem.clear_instance_cache()
        filesystem = s3fs.S3FileSystem(use_listings_cache=False)
        filesystem.mkdir("loans")
        yield filesystem
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_a_store_gives_the_profile_of_the_local_table(store):
    pq.write_to_dataset(LOANS, "loans/hive", partition_cols=["purpose"], filesystem=store)
    store.pipe("loans/t.csv", LOANS.to_pandas().to_csv(index=False).encode())
    expected = fs.profile(LOANS, LENDING_SPEC)
    for url in ("s3://loans/hive", "s3://loans/hive/*/*.parquet", "s3://loans/t.csv"):
        found = fs.profile(url, LENDING_SPEC)
        assert (found.columns, found.groups) == (expected.columns, expected.groups)
    where = ["--where", "purpose = 'car' AND age > 40"]
    rows = len(LOANS.to_pandas().query("purpose == 'car' and age > 40"))
    assert fairast_json("profile", "s3://loans/hive/", *ROLES, *where)["rows"] == rows


def test_a_replaced_object_is_noticed(store):
    store.pipe("loans/changing.csv", b"a,b\n1,2\n")
    table = fs.read("s3://loans/changing.csv")
    store.pipe("loans/changing.csv", b"a,b\n3,4\n")
    with pytest.raises(fs.RunError, match="changed"):
        table.to_arrow()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out"])
def test_tables_are_written_whole(store, small_parts, name):
    def write(transform):
        with table.open(table.columns) as snapshot:
            write_table(snapshot, transform, table.columns, f"s3://loans/{name}", source=table)

    table = fs.read(LOANS)
    write(lambda rows: (rows[:1], None))
    write(lambda rows: (rows, None))
    with pytest.raises(ZeroDivisionError):
        write(lambda rows: (rows[:1], 1 / (rows["applicant_id"][0].as_py() - 901)))
    assert fs.read(f"s3://loans/{name}").to_arrow().to_pydict() == LOANS.to_pydict()


def test_bytes_round_trip_and_a_missing_bucket_is_found_early(store):
    write_bytes("s3://loans/reports/a.html", b"report")
    assert read_bytes("s3://loans/reports/a.html") == b"report"
    with pytest.raises(fs.InputError, match="holds other files"):
        check_writable("s3://loans/reports")
    with pytest.raises(fs.InputError, match="Cannot write s3://absent/a"):
        check_writable("s3://absent/a.html")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("s3://absent/t.parquet", "s3://absent/t.parquet"),
        (f"s3://key:{SECRET}@loans/t.csv", "credentials out of"),
        (f"s3://loans/t.csv?X-Amz-Signature={SECRET}", "credentials out of"),
    ],
)
def test_a_bad_url_exits_2_and_shows_no_secret(store, url, cause):
    message = fairast("profile", url, *ROLES, expect=2).stderr
    assert cause in message and SECRET not in message


@pytest.mark.parametrize(("protocol", "driver", "extra"), [("gs", "gcsfs", "gcs"), ("abfs", "adlfs", "azure")])
def test_a_missing_driver_comes_with_its_install_command(monkeypatch, protocol, driver, extra):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(fs.InputError, match=rf"pip install 'fairast-scale\[{extra}\]'"):
        fs.read(f"{protocol}://loans/t.parquet")


def test_table_formats_are_read_from_a_store(store, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    for rows in (LOANS, LOANS[:300]):
        write_deltalake(tmp_path / "delta", rows, mode="overwrite", partition_by="purpose")
    iceberg = iceberg_table(tmp_path, LOANS.schema)
    iceberg.append(LOANS[:400])
    store.put(str(tmp_path / "delta"), "loans/lake/delta", recursive=True)
    store.put(str(tmp_path / "bank" / "loans"), "loans/lake/iceberg", recursive=True)
    assert (len(fs.read("s3://loans/lake/delta")), len(fs.read("s3://loans/lake/iceberg/"))) == (300, 400)
    with pytest.raises(fs.InputError, match="Delta table s3://loans/lake/delta,"):
        fs.read("s3://loans/lake/delta/*/*.parquet")
