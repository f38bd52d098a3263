"""A file of text, which Arrow unpacks and decodes."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.locations import File

COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
UTF8 = "utf-8"


@dataclass(frozen=True)
class TextFile:
    file: File
    encoding: str

    @classmethod
    def of(cls, file: File, encoding: str) -> TextFile:
        try:
            "".encode(encoding)
        except LookupError:
            raise InputError(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
        return cls(file, codecs.lookup(encoding).name.removesuffix("-sig"))

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self.file.url.lower().rpartition(".")[2])

    @property
    def seekable(self) -> bool:
        return self.encoding == UTF8 and self.compression is None

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open the file as a stream of UTF-8."""
        with self.file.open() as stored:
            try:
                stream = pa.CompressedInputStream(stored, self.compression) if self.compression else stored
                yield pa.transcoding_input_stream(stream, self.encoding, UTF8)
            except UnicodeError:
                raise self.undecodable() from None
            except OSError as error:
                if type(error) is not OSError or error.errno is not None:
                    raise
                raise InputError(f"{self.file.url} is truncated or corrupt ({error}). Copy it again.") from None

    def undecodable(self) -> InputError:
        return InputError(
            f"{self.file.url} is not {self.encoding.upper()} text. Save it as UTF-8, or name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        )

    def fault(self, position: int, cause: str, further: bytes = b"") -> InputError:
        """Build the error for the line that is reached after ``position`` bytes, and then the ``further`` ones."""
        feeds, returns = further.count(b"\n"), further.count(b"\r")
        with self.open() as stream:
            while content := stream.read(min(position, 1 << 24)):
                feeds, returns = feeds + content.count(b"\n"), returns + content.count(b"\r")
                position -= len(content)
        return InputError(f"Line {(feeds or returns) + 1:,} of {self.file.url} {cause}")
