"""Show the statements of a run without running any that reads rows."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_statements: ContextVar[list[str] | None] = ContextVar("statements", default=None)


class DryRunOver(BaseException):
    """The run cannot go on without an answer. It is no `Exception`, so that nothing takes it for a failure."""


@contextmanager
def dry_run() -> Iterator[list[str]]:
    """Collect statements. The block ends at the first whose answer it needs. Column types are still looked up."""
    statements: list[str] = []
    token = _statements.set(statements)
    try:
        with suppress(DryRunOver):
            yield statements
    finally:
        _statements.reset(token)


def is_dry_run() -> bool:
    return _statements.get() is not None


def record(purpose: str, sql: str) -> None:
    statements = _statements.get()
    if statements is not None:
        statements.append(f"-- {purpose}\n{sql};")
