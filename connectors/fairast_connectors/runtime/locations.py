"""Paths on this machine and in object stores, and the files that they stand for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import fsspec
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.secrets import hide, is_connection_string, secrets_in

LOCAL = "file"
STORES = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "abfs": "azure", "abfss": "azure", "az": "azure"}
"""Each object store's protocol, and the extra that installs its driver."""

_VERSION_KEYS = ("ETag", "etag", "generation", "mtime")


def protocol_of(location: str) -> str:
    scheme = re.match(r"([\w+]+)://", location)
    return scheme[1].lower() if scheme else LOCAL


def _absent_part(path: str) -> str:
    """Return what follows the deepest folder of a path that exists."""
    found = path
    while found and not os.path.lexists(found):
        found = os.path.dirname(found)
    return path[len(found) :].lstrip("/")


@dataclass(frozen=True)
class Location:
    """An absolute path or URL. It holds no credentials: every process finds its own, as its store's SDK does."""

    protocol: str
    url: str

    @classmethod
    def of(cls, typed: str) -> Location:
        protocol = protocol_of(typed)
        if not typed.strip():
            raise InputError("The path is empty. Name a file or a folder.")
        if protocol == LOCAL:
            path = os.path.expanduser(typed.removeprefix("file://"))
            if is_connection_string(_absent_part(path)) and not glob.glob(path):
                raise InputError(
                    "This is neither a file nor a URL, and is not repeated here as it may hold a password. Write a "
                    "database as engine://user@host:port/database, with no quotes, spaces or jdbc: around it."
                )
            return cls(LOCAL, os.path.abspath(path))
        if protocol not in STORES:
            raise InputError(f"Files live at a local path or under s3://, gs:// or abfs://, not under {protocol}://.")
        path = typed.partition("://")[2]
        if secrets_in(typed) or re.search(r"\?.*=", path):
            raise InputError(f"Take the credentials out of the {protocol}:// URL, and set them in the environment.")
        return cls(protocol, f"{protocol}://{path.rstrip('/')}")

    @property
    def is_local(self) -> bool:
        return self.protocol == LOCAL

    def connect(self) -> tuple[Any, str]:
        """Return the fsspec file system, and this location as it spells it."""
        try:
            # A cached listing would hide that a file has changed.
            filesystem, path = fsspec.url_to_fs(self.url, use_listings_cache=False)
        except ImportError:
            command = f"pip install 'fairast-scale[{STORES[self.protocol]}]'"
            raise InputError(f"{self.protocol}:// needs a driver. Install it with: {command}") from None
        return filesystem, path

    def holds(self, other: Location) -> bool:
        """Whether the other location is this one, or lies inside it."""
        outer, inner = (
            os.path.realpath(each.url) if each.is_local else STORES[each.protocol] + each.url.partition(":")[2]
            for each in (self, other)
        )
        return inner == outer or inner.startswith(outer + "/")

    @contextmanager
    def faults(self, action: str, kind: type[Exception] = InputError) -> Iterator[None]:
        """Name this location in any error from the disk or the store, whose drivers share no base class."""
        try:
            yield
        except (InputError, RunError, MemoryError):
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            cause = hide(cause).rstrip(". \n")
            remedy = (
                "Check the path, its permissions and the free space"
                if self.is_local
                else "Check the URL, and the credentials and endpoint in the environment"
            )
            raise kind(f"Cannot {action} {self.url}: {cause}. {remedy}.") from None


@dataclass(frozen=True)
class File:
    """One version of one file."""

    location: Location
    size: int
    version: str | None
    """None for a file that its table format never rewrites."""
    within: str
    """Its path below the folder or pattern that it was found by."""

    @property
    def url(self) -> str:
        return self.location.url

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open the file. Whatever was read, leaving the block fails if the file is no longer this version."""
        with self.location.faults("read"):
            try:
                with self._stream() as stream:
                    yield stream
            finally:
                self._check_unchanged()

    def _stream(self) -> pa.NativeFile:
        if self.location.is_local:
            return pa.OSFile(self.url)
        filesystem, path = self.location.connect()
        return pa.PythonFile(filesystem.open(path, "rb", cache_type="none"), mode="r")

    def _check_unchanged(self) -> None:
        filesystem, path = self.location.connect()
        try:
            now = filesystem.info(path)
        except FileNotFoundError:
            raise RunError(
                f"{self.url} is gone. It must stay in place during a run, and every worker of a cluster must see it."
            ) from None
        if self.version is not None and (now["size"], _version(now)) != (self.size, self.version):
            raise RunError(f"{self.url} changed while it was in use. Run again once nothing writes to it.") from None


def list_files(location: Location) -> list[File]:
    """List a file, or the files of a folder or glob in natural order, without hidden ones such as ``_SUCCESS``."""
    with location.faults("read"):
        filesystem, path = location.connect()
        root, found = _find(filesystem, path)
    prefix = location.url[: len(location.url) - len(path) + len(root)].rstrip("/")
    files = []
    for name in sorted(found, key=_natural):
        within = name[len(root) :].lstrip("/")
        hidden = any(map(_is_hidden, within.split("/")))
        if found[name]["type"] == "file" and not name.endswith("/") and (name == path or not hidden):
            place = Location(location.protocol, f"{prefix}/{within}")
            files.append(File(place, found[name]["size"], _version(found[name]), within))
    if not files:
        raise InputError(f"There are no files at {location.url}. Check the path.")
    return files


def _find(filesystem: Any, path: str) -> tuple[str, dict[str, Any]]:
    """Return the folder that holds everything found, and the details of each find."""
    try:
        info = filesystem.info(path)
    except FileNotFoundError:
        if not glob.has_magic(path):
            return path, {}
        found: dict[str, Any] = {}
        for name, each in _matches(filesystem, path).items():
            found |= _below(filesystem, name, each)
        return re.split(r"[*?[]", path)[0].rpartition("/")[0], found
    if info["type"] == "directory":
        return path, _below(filesystem, path, info)
    if info["type"] != "file":
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file first.")
    return path.rpartition("/")[0], {path: info}


def _matches(filesystem: Any, pattern: str) -> dict[str, Any]:
    if LOCAL in filesystem.protocol:
        return {name: filesystem.info(name) for name in glob.glob(pattern, recursive=True)}
    return dict(filesystem.glob(pattern, detail=True))


def _below(filesystem: Any, path: str, info: dict[str, Any]) -> dict[str, Any]:
    """Describe a file, or all files below a folder."""
    if info.get("islink"):
        info = filesystem.info(os.path.realpath(path))
    if info["type"] != "directory":
        return {path: info}
    if LOCAL not in filesystem.protocol:
        return dict(filesystem.find(path, detail=True))
    # Locally, fsspec's `find` and `glob` would pass over linked and unreadable folders, and their rows would be lost.
    entries = [each for each in filesystem.ls(path, detail=True) if not _is_hidden(os.path.basename(each["name"]))]
    return {name: found for each in entries for name, found in _below(filesystem, each["name"], each).items()}


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _natural(name: str) -> tuple[list[Any], str]:
    """Sort ``part.2`` before ``part.10``, the order in which Dask and Spark wrote them."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", name))], name


def _version(info: dict[str, Any]) -> str:
    return next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), "")
