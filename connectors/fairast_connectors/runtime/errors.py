"""The two ways in which a command can end without a result."""

from collections.abc import Iterable
from difflib import get_close_matches

from fairast_connectors.runtime.wording import for_caller


class _Worded(Exception):
    def __str__(self) -> str:
        return for_caller(super().__str__())


class InputError(_Worded, ValueError):
    """The table or the options cannot be used. The message names the cause and the remedy."""


class RunError(_Worded, RuntimeError):
    """The input was usable, but something that the run depends on gave way."""


class SnapshotLost(RunError):
    """Part of a consistent read is gone, so the whole read has to start again."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a mistyped name, with the nearest valid one."""
    by_folded = {each.casefold(): each for each in known}
    typed = str(name).casefold()
    # Swapped letters come first: difflib finds 'lable' as near to 'table' as to 'label'.
    nearest = sorted(get_close_matches(typed, by_folded), key=lambda each: sorted(each) != sorted(typed))
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from {listing(map(repr, by_folded.values()))}.")


def listing(items: Iterable[str], most: int = 25) -> str:
    """Join items for a message, cutting a long list short."""
    every = list(items)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def refuse_options(given: Iterable[str], allowed: Iterable[str], source: str) -> None:
    """Raise `InputError` for an option that means nothing for this kind of source."""
    for name in sorted(set(given) - set(allowed)):
        raise InputError(f"--{name.replace('_', '-')} does not apply to {source}. Leave it out.")
