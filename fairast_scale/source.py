"""The options that locate a table, and that say how its text is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.options import Options, option


def _driver_arguments(items: Sequence[Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for item in items:
        if isinstance(item, Mapping):
            arguments.update(item)
            continue
        name, equals, value = str(item).partition("=")
        if not (equals and name.isidentifier()):
            # The item is not repeated, since it may be a secret.
            raise InputError("--connect-args takes a name and its value, such as warehouse=analytics.")
        arguments[name] = value
    return arguments


def _seconds(help: str) -> Any:
    return option(None, help, float, metavar="SECONDS", least=0.001)


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    table: str | None = option(None, "The table or view to read from a database.", metavar="[[CATALOG.]SCHEMA.]NAME")
    query: str | None = option(None, "A SELECT statement to read instead of a table.", metavar="SQL")
    where: str | None = option(None, "A SQL condition that rows must meet. It works on files too.", metavar="SQL")
    connections: int | None = option(None, "The most connections that read at once.", int, metavar="N", least=1)
    connect_args: Any = option(
        (),
        "An argument for the database driver, such as a key file. ${NAME} in a value is taken from the environment.",
        object,
        metavar="NAME=VALUE",
        many=True,
        parse=_driver_arguments,
    )
    lock_timeout: float | None = _seconds("The seconds to wait for a locked table. Default: 30.")
    query_timeout: float | None = _seconds("The seconds to wait for a database that sends nothing. Default: 3600.")
    source_version: str | None = option(
        None,
        "The Delta version, or Iceberg snapshot, tag or branch, to read. Default: the current one.",
        metavar="VERSION",
    )
    decimal: str | None = option(None, "The decimal mark of numbers in text, if it is ambiguous.", choices=(".", ","))
    date_format: str | None = option(None, "How text spells dates, if it is ambiguous.", metavar="%d/%m/%Y")
    first_year: int | None = option(
        None, "The earliest year that a year of two digits stands for.", int, metavar="YEAR", least=1000
    )
    sheet: str | None = option(None, "The sheet to read from a workbook that has several.", metavar="NAME")
    encoding: str | None = option(None, "The encoding of a CSV file. Default: UTF-8.", metavar="NAME")
    delimiter: str | None = option(None, "What separates a CSV file's cells, if it is not found.", metavar="CHAR")
    header_rows: int | None = option(
        None, "The lines of a file's header: 2 with a line of units, 0 with none.", int, metavar="N", least=0
    )
    names: Sequence[str] = option((), "The column names of a file that has no header.", metavar="A,B,C", many=True)
