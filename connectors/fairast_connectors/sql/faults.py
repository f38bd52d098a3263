"""The ways in which a read fails, told apart by the codes and words of the drivers."""

from __future__ import annotations

import re

from fairast_connectors.runtime.errors import RunError, SnapshotLost


class Dropped(RunError):
    """The connection could not be made or broke, so another attempt may succeed."""


class LoginFailed(RunError):
    """The database does not accept the account."""


class Denied(RunError):
    """The account may not read a table or a column."""


class TimedOut(RunError):
    """A lock or a statement took too long."""


class Refused(RunError):
    """The database rejected a statement, and would do so again."""


class StartOver(SnapshotLost):
    """The read must begin again in another way, which is then remembered. So this cannot go on for ever."""


class TableChanged(StartOver):
    """Two statements saw different rows."""


class RowsNeeded(StartOver):
    """Sums were taken from a state whose rows can no longer be read."""


class DoesNotFit(StartOver):
    """The columns named in ``args`` must be read as text."""

    def __str__(self) -> str:
        return f"Column {self.args[0]!r} holds a value that does not fit its type. Cast it to text with --query."


_CAUSES: list[tuple[str, type[RunError], str]] = [
    (
        r"conflict with recovery",
        Dropped,
        "{address} is a standby, and kept cancelling the read to catch up with its primary: {cause}. "
        "Turn on hot_standby_feedback, raise max_standby_streaming_delay, or read the primary.",
    ),
    (
        r"\b55P03\b|lock timeout|lock wait timeout|lock request time out|database is locked|could not set lock"
        r"|DEADLOCK_AVOIDED",
        TimedOut,
        "{subject} in {address} is locked by another session: {cause}. "
        "Run again when that has ended, or wait longer with --lock-timeout.",
    ),
    (
        r"statement timeout|max(imum)?.(statement.)?(execution.)?time.*exceeded|TIMEOUT_EXCEEDED"
        r"|EXCEEDED_(TIME|CPU)_LIMIT|warehouse timeout|query timeout|job timed out|query has been timed out",
        TimedOut,
        "{address} ended the statement at its own time limit: {cause}. "
        "Have the limit raised for this account, or read fewer rows.",
    ),
    (
        r"\b28P01\b|\b28000\b|authentication.failed|no password supplied|pg_hba\.conf|login failed"
        r"|access denied for user.*using password|incorrect username or password"
        r"|(error|status|HTTP):? 401\b|invalid (access token|credentials)"
        r"|token is invalid|default credentials|unable to locate credentials|password is empty|decrypt key",
        LoginFailed,
        "{address} did not accept the login: {cause}. Check the user, and the password, key or token.",
    ),
    (
        r"\b42501\b|permission (was )?denied (for|on)|command denied|access.denied|not enough privileges"
        r"|insufficient.(privileges|permissions)",
        Denied,
        "The account may not read this from {address}: {cause}. "
        "Ask for the grant, or leave a column out with --exclude.",
    ),
]


def explain(cause: str, code: str, *, lost: bool, address: str, subject: str, options: str) -> RunError:
    """Build the error for a driver's message and SQLSTATE. ``lost`` says that there is no connection."""
    for pattern, kind, words in _CAUSES:
        if re.search(pattern, f"{code} {cause}", re.IGNORECASE):
            return kind(words.format(address=address, cause=cause, subject=subject))
    if lost:
        return Dropped(f"No connection to {address}: {cause}. Check the address and that the server is running.")
    return Refused(f"{address} refused the read: {cause}. Check {options}. Only reading is allowed.")
