"""A result's main table as CSV that a spreadsheet opens without running any of it."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from fairast_connectors.output.write import as_cell_text
from fairast_scale.records import plain


def to_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Write one row for each record. Numbers stay numbers, and an undefined one is an empty cell."""
    header = list(dict.fromkeys(name for record in records for name in record))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_cell_text, header))
    writer.writerows([_cell(plain(record.get(name))) for name in header] for record in records)
    return text.getvalue()


def _cell(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float) else as_cell_text(str(value))
