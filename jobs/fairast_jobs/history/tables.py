"""The tables as this release uses them. A change here needs a migration, and a new `REVISION`."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, Date, DateTime, ForeignKey, Integer, MetaData, Table, Text
from sqlalchemy.types import TypeDecorator

REVISION = "0002"
VERSION_TABLE = "fairast_version"
"""Not Alembic's default, which the database's other users may have taken."""


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = MetaData()

runs = Table(
    "fairast_runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job", Text, nullable=False, index=True),
    Column("status", Text, nullable=False),
    Column("as_of", Date, nullable=False),
    Column("rerun", Boolean, nullable=False),
    Column("scheduled_for", Moment),
    Column("started_at", Moment, nullable=False),
    Column("finished_at", Moment),
    Column("settings", JSON, nullable=False),
    Column("versions", JSON, nullable=False),
)

scans = Table(
    "fairast_scans",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run", ForeignKey(runs.c.id), nullable=False, index=True),
    Column("scan", Text, nullable=False),
    Column("slice", Text, nullable=False),
    Column("window_start", Date),
    Column("window_end", Date),
    Column("status", Text, nullable=False),
    Column("error", Text),
    Column("checks", JSON, nullable=False),
    Column("reports", JSON, nullable=False),
)

results = Table(
    "fairast_results",
    metadata,
    Column("scan_id", ForeignKey(scans.c.id), primary_key=True),
    Column("step", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False, index=True),
    Column("rows", BigInteger, nullable=False),
    Column("rows_used", BigInteger, nullable=False),
    Column("readings", JSON, nullable=False),
    Column("result", JSON, nullable=False),
)

alerts = Table(
    "fairast_alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run", ForeignKey(runs.c.id), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("scan", Text, nullable=False),
    Column("slice", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("group", Text, nullable=False),
    # An alert of revision 0001 may stand for several groups, which recover one by one.
    Column("open_groups", JSON, nullable=False),
)

deliveries = Table(
    "fairast_deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run", ForeignKey(runs.c.id), nullable=False, index=True),
    Column("channel", Text, nullable=False),
    Column("alerts", JSON, nullable=False),
    Column("delivered_at", Moment),
    Column("error", Text),
)
