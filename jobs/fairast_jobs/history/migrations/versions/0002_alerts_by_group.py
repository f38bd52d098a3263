"""Keep alerts for each group. An alert that is open stays so for the groups that it announced."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, Column, MetaData, Table, Text, select, update

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("fairast_alerts", Column("group", Text, nullable=False, server_default=""))
    op.add_column("fairast_alerts", Column("open_groups", JSON, nullable=False, server_default="[]"))
    connection, tables = op.get_bind(), MetaData()
    alerts, scans, results = (
        Table(f"fairast_{name}", tables, autoload_with=connection) for name in ("alerts", "scans", "results")
    )
    for alert in connection.execute(select(alerts).where(alerts.c.open)).all():
        place = (scans.c.run == alert.run, scans.c.scan == alert.scan, scans.c.slice == alert.slice)
        steps = select(scans.c.checks, results.c.readings, results.c.result).join_from(scans, results).where(*place)
        groups = [group for step in connection.execute(steps) for group in _announced(alert.subject, step)]
        announced = list(dict.fromkeys(groups)) or [""]
        connection.execute(update(alerts).where(alerts.c.id == alert.id).values(open_groups=announced))


def _announced(limit: str, step: Any) -> list[str]:
    check = next((each for each in step.checks if each["limit"] == limit), None)
    if check is None:
        return []
    if check["status"] == "undefined":
        own = (each for each in step.readings if each["measure"] == check["measure"])
        return [each["group"] for each in own if each["value"] is None]
    if limit == "disparities":
        groups = (group for table in step.result.get("tables", ()) for group in table["groups"])
        return [_name(group["values"]) for group in groups if group["verdict"] == "disparity"]
    return list(check["groups"])


def _name(values: dict[str, Any]) -> str:
    return ", ".join(f"{column}={'unknown' if value is None else value}" for column, value in values.items())
