import os
import signal
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairast_scale as fs
from fairast_connectors.output.write import (
    as_cell_text,
    check_outputs,
    check_writable,
    read_bytes,
    write_bytes,
    write_table,
)
from fairast_scale.synthetic import lending_table
from tests.support import Cut, wait_until

LOANS = lending_table(1000)
NAMES = ["out.csv", "out.tsv", "out.csv.gz", "out.parquet", "out"]


def write(table, location, transform=lambda rows: (rows, len(rows))):
    return table.scan(
        table.columns, lambda snapshot: write_table(snapshot, transform, table.columns, str(location), source=table)
    )


def load(path):
    if ".csv" in path.name or ".tsv" in path.name:
        return pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",")
    return pd.read_parquet(path)


@pytest.mark.parametrize("name", NAMES)
def test_rows_and_summaries_keep_their_order(tmp_path, name):
    write(Cut(LOANS, range(0, 1000, 10)), tmp_path / "new" / name)
    assert write(Cut(LOANS, [0, 10, 10, 700]), tmp_path / "new" / name) == [0, 10, 0, 690, 300]
    pd.testing.assert_frame_equal(load(tmp_path / "new" / name), LOANS.to_pandas())
    assert os.listdir(tmp_path / "new") == [name]


def test_workers_get_extras_and_settings(tmp_path, cluster):
    def tag(rows, number, suffix):
        return rows.append_column("tag", pa.repeat(f"{number}{suffix}", len(rows))), number

    table, path = Cut(LOANS, [400]), str(tmp_path / "out.parquet")
    with cluster.client(), table.open(["age"]) as snapshot:
        assert write_table(snapshot, tag, ["age"], path, [1, 2], source=table, suffix="!") == [1, 2]
    assert pd.read_parquet(path).tag.tolist() == ["1!"] * 400 + ["2!"] * 600


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failed_run_leaves_the_earlier_output(tmp_path, name, fault):
    def fail_late(rows):
        if len(rows) == 510:
            raise fault
        return rows, None

    write(Cut(LOANS[:5]), tmp_path / name)
    with pytest.raises(fault):
        write(Cut(LOANS, range(10, 500, 10)), tmp_path / name, fail_late)
    assert len(load(tmp_path / name)) == 5
    assert os.listdir(tmp_path) == [name]


WRITER = """
import resource, sys, time
from fairast_connectors import RunError, read, table
from fairast_connectors.output.write import write_table
from fairast_scale.synthetic import lending_table

def transform(rows):
    time.sleep(float(sys.argv[1]))
    return rows, None

table.PART_ROWS = 100
loans = read(lending_table(20_000))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]), -1))
for path in sys.argv[3:]:
    try:
        loans.scan(loans.columns, lambda snapshot: write_table(snapshot, transform, loans.columns, path, source=loans))
    except RunError as error:
        print(error)
"""


def test_running_out_of_room_is_a_clear_error(tmp_path):
    done = subprocess.run([sys.executable, "-B", "-c", WRITER, "0", "3000", *NAMES], cwd=tmp_path, capture_output=True)
    assert done.stderr == b""
    assert done.stdout.decode().count("File too large. Check the path, its permissions and the free space") == len(
        NAMES
    )
    assert os.listdir(tmp_path) == []


def test_a_killed_run_leaves_the_earlier_output_and_the_next_run_tidies_up(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with subprocess.Popen([sys.executable, "-c", WRITER, "0.2", "-1", "out.csv"], cwd=tmp_path) as process:
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob(".*")))
        process.send_signal(signal.SIGKILL)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    write_bytes(str(tmp_path / "out.csv"), b"later")
    assert os.listdir(tmp_path) == ["out.csv"]


def test_other_peoples_files_and_the_source_are_safe(tmp_path):
    (tmp_path / "data").mkdir()
    pq.write_table(LOANS, tmp_path / "data" / "part-00000.parquet")
    (tmp_path / "link.parquet").symlink_to(tmp_path / "data" / "part-00000.parquet")
    with pytest.raises(fs.InputError, match="holds other files"):
        write(Cut(LOANS), tmp_path / "data")
    for source in ("data", "data/*.parquet"):
        for target in ("data", "data/part-00000.parquet", "link.parquet"):
            with pytest.raises(fs.InputError, match="would change the source"):
                write(fs.read(tmp_path / source, where="age > 30"), tmp_path / target)
    check_writable(str(tmp_path / "data" / "report.html"), fs.read(tmp_path / "data"))
    with pytest.raises(fs.InputError, match="is a file, not a folder"):
        check_writable(str(tmp_path / "link.parquet" / "out.csv"))
    with pytest.raises(fs.InputError, match=r"not written as \.xlsx"):
        write(Cut(LOANS), tmp_path / "out.xlsx")
    assert pq.read_table(tmp_path / "data") == LOANS


def test_bytes_replace_a_file_and_keep_its_permissions(tmp_path):
    path = tmp_path / "a" / "b.html"
    write_bytes(str(path), b"one")
    path.chmod(0o600)
    write_bytes(str(path), b"two")
    assert (read_bytes(str(path)), path.stat().st_mode & 0o777) == (b"two", 0o600)
    with pytest.raises(fs.InputError, match="Cannot read"):
        read_bytes(str(tmp_path / "absent"))


def test_formulas_stay_text(tmp_path):
    formulas, harmless = (
        ["=1+1", " @SUM(A1)", "-2+3", "+A1", "\tx"],
        ["-5", "-1.5e3", "+", "-", "a=b", "+44 20 79", "-$5"],
    )
    expected = ["'" + text for text in formulas] + harmless
    assert [as_cell_text(text) for text in formulas + harmless] == expected
    texts = pa.array(formulas + harmless)
    write(Cut(pa.table({"=a": texts, "b": texts.dictionary_encode(), "n": [-1] * 12})), tmp_path / "out.csv")
    assert load(tmp_path / "out.csv").to_dict("list") == {"'=a": expected, "b": expected, "n": [-1] * 12}


@pytest.mark.parametrize("second", ["out", "./out", "link", "out/summary.csv"])
def test_two_outputs_cannot_share_a_path(tmp_path, monkeypatch, second):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("out")
    check_outputs({"--relabel": "out", "--csv": "out.csv", "--html": None})
    with pytest.raises(fs.InputError, match=r"csv.* and .*relabel.* both use"):
        check_outputs({"--relabel": "out", "--csv": second})
    with pytest.raises(fs.InputError, match=r"csv.* and .*using.* both use"):
        check_outputs({"--csv": second}, inputs={"--using": "out"})
