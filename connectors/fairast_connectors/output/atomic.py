"""Build a file or folder out of sight, and give it its name in one step."""

import os
import shutil
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.locations import Location

_PID_SPACE = "/proc/self/ns/pid"


@contextmanager
def staged(location: Location) -> Iterator[Path]:
    """Yield a free local path. What the block leaves there replaces the location, unless the block fails."""
    final = Path(os.path.realpath(location.url)) if location.is_local else None
    folder = final.parent if final else Path(tempfile.gettempdir())
    draft = folder / f"{_prefix()}{os.getpid()}-{uuid.uuid4().hex}.partial"
    try:
        with location.faults("write", RunError):
            folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(folder)
        yield draft
        with location.faults("write", RunError):
            if final:
                _rename(draft, final)
            else:
                # A store shows an object only once its upload is complete.
                filesystem, path = location.connect()
                filesystem.put_file(str(draft), path)
    finally:
        _remove(draft)


@contextmanager
def durably(path: Path, location: Location) -> Iterator[BinaryIO]:
    """Open a new file that is on the disk when the block ends. Some disks only then report being full."""
    with location.faults("write", RunError):
        file = path.open("xb")
    try:
        yield file
        with location.faults("write", RunError):
            file.flush()
            os.fsync(file.fileno())
    finally:
        # Closing the buffer would try again to write what did not fit, and hide the first error.
        file.raw.close()


def _prefix() -> str:
    """Mark a draft with its machine, and its container if any: only there does its process id mean anything."""
    container = os.stat(_PID_SPACE).st_ino if os.path.exists(_PID_SPACE) else 0
    return f".fairast-{socket.gethostname()}-{container}-"


def _remove_abandoned(folder: Path) -> None:
    """Remove the drafts of runs that were killed outright."""
    prefix = _prefix()
    for draft in folder.glob(f"{prefix}*.partial"):
        process = draft.name.removeprefix(prefix).partition("-")[0]
        if process.isdigit() and not psutil.pid_exists(int(process)):
            _remove(draft)


def _rename(draft: Path, final: Path) -> None:
    if final.exists():
        shutil.copymode(final, draft)
    if not (draft.is_dir() and final.is_dir()):
        draft.replace(final)
        return
    earlier = draft.with_suffix(".earlier")
    try:
        final.rename(earlier)
        draft.rename(final)
    finally:
        if not final.exists():
            earlier.rename(final)
        _remove(earlier)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
