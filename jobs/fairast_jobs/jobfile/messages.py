"""Errors in a job file's own terms."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from fairast_connectors.runtime.errors import InputError


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say where in a job file the bad input of this block is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {as_keys(error.args[0])}") from None


def as_keys(message: str) -> str:
    """Spell the options that a message names as a job file does."""

    def key(flag: re.Match[str]) -> str:
        return f"`{flag[2].replace('-', '_')}{' = false' if flag[1] else ''}`"

    return re.sub(r"(?<![\w'-])--(no-)?([a-z][a-z0-9-]*)", key, message)


def complaint(error: ValidationError, keys: Mapping[str, Any]) -> str:
    """Describe one fault without its value, which may be a secret."""
    faults = [(_place(each["loc"], keys), each) for each in error.errors()]
    first = faults[0][0]
    # A key that may take several forms fails once for each. The form that got furthest is the one that was meant.
    place, fault = max(
        (each for each in faults if each[0].startswith(first)),
        key=lambda each: (each[1]["type"] in ("value_error", "missing"), len(each[0])),
    )
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        message = f"The key {fault['loc'][-1]!r} is required."
    elif fault["type"] == "string_pattern_mismatch" and place.endswith("name"):
        message = "A name holds letters and digits, with spaces, dots or hyphens between them."
    else:
        forms = dict.fromkeys(each["msg"].removeprefix("Input should be ") for at, each in faults if at == place)
        wanted = re.sub(r"dictionary( or instance of \w+)?", "table", " or ".join(forms)).replace("False", "false")
        message = f"Expected {wanted}." if fault["msg"].startswith("Input should be") else f"{fault['msg']}."
    return f"{place}: {message}" if place else message


def _place(location: tuple[int | str, ...], within: Any) -> str:
    """Spell a path such as ``scan[2].audit``, leaving out the names that pydantic gives to forms."""
    place = ""
    for part in location:
        if isinstance(within, list) and isinstance(part, int):
            place, within = f"{place}[{part + 1}]", within[part]
        elif isinstance(within, dict) and part in within:
            place, within = f"{place}.{part}", within[part]
    return place.removeprefix(".")
