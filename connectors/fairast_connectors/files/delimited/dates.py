"""Dates and times in their usual spellings."""

import pyarrow as pa
import pyarrow.compute as pc

ISO_DAY = r"\d{4}-\d\d-\d\d"
ISO_TIME = ISO_DAY + r"(?:[t ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?"
ISO_ZONED = ISO_TIME + r"(?:z| ?utc| ?[+-]\d\d(?::?\d\d)?)"

_MONTH = r"[a-z]{3,9}\.?"
_DAY = (
    r"\d{4}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
SPELLED_DAY = f"(?:{_DAY})"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
SPELLED_TIME = f"{SPELLED_DAY}(?:,? +{_CLOCK})?"

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"
_NAMED_MONTHS = ("%d/%b/%Y", "%d/%B/%Y", "%d/%b/%y", "%b/%d/%Y", "%B/%d/%Y")
_DAY_FORMATS = {
    DAY_FIRST: (DAY_FIRST, "%d/%m/%y", "%Y/%m/%d", *_NAMED_MONTHS),
    MONTH_FIRST: (MONTH_FIRST, "%m/%d/%y", "%Y/%m/%d", *_NAMED_MONTHS),
}
_CLOCK_FORMATS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p")


def parse_iso(folded: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_date(kind):
        return folded.cast(kind)
    texts = pc.replace_substring_regex(pc.utf8_upper(folded), r"(\.\d{6})\d+| ([+-])", r"\1\2")
    return pc.replace_substring_regex(texts, " ?UTC", "Z").cast(kind)


def parse_spelled(folded: pa.Array, order: str, kind: pa.DataType) -> pa.Array:
    """Convert texts that match `SPELLED_TIME`, with null for a day that does not exist in this order."""
    pieces = pc.extract_regex(folded, f"^(?P<day>{_DAY})(?:,? +(?P<clock>{_CLOCK}))?$")
    day, clock = pc.struct_field(pieces, "day"), pc.struct_field(pieces, "clock")
    if order == MONTH_FIRST:
        # Nobody who writes 01.02.2024 puts the month first.
        day = pc.replace_substring_regex(day, r"^(\d\d?)\.(\d\d?)\.", r"\2.\1.")
    days = parse_formats(pc.replace_substring_regex(day, r"[ ,./-]+", "/"), _DAY_FORMATS[order])
    clocks = parse_formats(
        pc.if_else(pc.equal(clock, ""), "0:00", pc.replace_substring(clock, " ", "")), _CLOCK_FORMATS
    )
    return pc.add(days, pc.subtract(clocks, pc.floor_temporal(clocks, unit="day"))).cast(kind, safe=False)


def parse_formats(texts: pa.Array, formats: tuple[str, ...]) -> pa.Array:
    """Read each text by the first format that fits. Arrow's own parser would take 30 February for 1 March."""
    import pandas as pd

    coded = texts.dictionary_encode()
    distinct = coded.dictionary.to_pandas()
    times = pa.nulls(len(distinct), pa.timestamp("us"))
    for each in formats:
        if times.null_count:
            parsed = pa.array(pd.to_datetime(distinct, format=each, errors="coerce", utc=True))
            times = pc.coalesce(times, parsed.cast(times.type, safe=False))
    return times.take(coded.indices)
