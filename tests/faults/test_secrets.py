import re

import pytest

import fairast_scale as fs
from fairast_connectors.runtime.secrets import hide, secrets_in, shown

MISSPELLED = [
    " postgresql://ann:hunter22@127.0.0.1/loans",
    "'postgresql://ann:hunter22@127.0.0.1/loans'",
    '"postgresql://ann:hunter22@127.0.0.1/loans"',
    "DATABASE_URL=postgresql://ann:hunter22@127.0.0.1/loans",
    "postgresql:/ann:hunter22@127.0.0.1/loans",
    "postgresql//ann:hunter22@127.0.0.1/loans",
    "postgresql:\\\\ann:hunter22@127.0.0.1/loans",
    "ann:hunter22@tcp(127.0.0.1:3306)/loans",
    "jdbc:postgresql://127.0.0.1/loans?user=ann&password=hunter22",
    "jdbc:sqlserver://127.0.0.1;user=ann;password={hunter22;x}",
    "jdbc:oracle:thin:ann/hunter22@127.0.0.1:1521/loans",
    "ann/hunter22@127.0.0.1:1521/loans",
    "host=127.0.0.1 user=ann password=hunter22",
    "password = 'x hunter22' host=127.0.0.1",
    "Driver={ODBC Driver 18};Server=127.0.0.1;UID=ann;PWD=a/hunter22",
    "AccountName=loans;AccountKey=hunter22==",
    '{"host": "127.0.0.1", "password": "hunter22"}',
    "127.0.0.1:5432:loans:ann:hunter22",
    "mysql -h 127.0.0.1 -u ann -phunter22 loans",
    " s3://KEY:hunter22@bucket/loans.parquet",
    " sqlite://ann:hunter22@/loans.db",
]
BROKEN_URLS = [
    "postgresql://ann:hunter22/127.0.0.1/loans",
    "postgresql://ann:hunter22%40127.0.0.1/loans",
    "postgresql://ann:x@hunter22@127.0.0.1/loans",
    "postgresql://ann:x/#?hunter22@127.0.0.1/loans",
    "postgresql://host=127.0.0.1 password=hunter22",
    "postgresql://127.0.0.1/loans password=hunter22",
    "postgresql://127.0.0.1/loans?password=x&hunter22",
    "postgresql://127.0.0.1:5432/loans?password=x@hunter22",
    "postgresql://postgresql://ann:hunter22@127.0.0.1/loans",
    "mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Dhunter22",
]


@pytest.mark.parametrize("source", MISSPELLED)
def test_a_misspelled_source_is_refused_without_being_repeated(source):
    with pytest.raises(fs.InputError, match="engine://user@host") as refusal:
        fs.read(source, table="loans")
    assert "hunter22" not in str(refusal.value)


@pytest.mark.parametrize("source", [*MISSPELLED, *BROKEN_URLS])
def test_no_spelling_of_a_source_shows_its_password(source):
    assert "hunter22" not in shown(source)
    assert "hunter22" not in hide(f"Cannot use {source} or {source!r}.", secrets_in(source))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "postgresql://ann:hunter22@db:5432/loans?sslmode=require",
            "postgresql://ann:***@db:5432/loans?sslmode=require",
        ),
        (
            "trino://ann@[::1]:8080/hive?access_token=abc&source=x",
            "trino://ann@[::1]:8080/hive?access_token=***&source=x",
        ),
        ("postgresql://${USER}:${file:/run/pw}@db:${PORT}/loans", None),
        ("abfs://loans@bank.dfs.core.windows.net/2024/*.parquet", None),
        ("sqlite:///my loans.db", None),
        ("exports/ann@example.org.csv", None),
        ("results/pass=1/2024-01-01T10:00:00+00:00.parquet", None),
    ],
)
def test_what_is_no_secret_stays_in_sight(source, expected):
    assert shown(source, re.compile(r"\$\{[^}]*\}")) == (expected or source)


def test_a_message_loses_secrets_that_nobody_declared():
    message = "GET https://store/x?X-Amz-Signature=abc123 failed for mysql://ann:pw@db with password='a b'"
    assert hide(message) == "GET https://store/x?X-Amz-Signature=*** failed for mysql://ann:***@db with password=***"


def test_a_file_that_only_looks_like_a_connection_string_is_read(tmp_path):
    folder = tmp_path / "smb-share:user=ann@bank"
    folder.mkdir()
    (folder / "loans.csv").write_text("sex,approved\nF,1\n")
    assert len(fs.read(folder / "loans.csv")) == len(fs.read(folder / "*.csv")) == 1
