"""A gzipped tar, written and read strictly in order.

Nothing is ever unpacked by name, and the reader knows each name and the most that it may hold
before it reads it. `tarfile`'s own reader would load extended headers of any size.
"""

import gzip
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from agentic.core.errors import ApiError
from files.storage import BLOCK_BYTES

_END = bytes(2 * tarfile.BLOCKSIZE)


class BadArchive(ApiError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The archive is damaged, or was not made by `agentic export`: {reason}")


def _padding(size: int) -> int:
    return -size % tarfile.BLOCKSIZE


class Writer:
    def __init__(self, target: IO[bytes]) -> None:
        # Vectors and most documents hardly shrink, so a higher level would only cost time.
        self._stream = gzip.GzipFile("", "wb", compresslevel=1, fileobj=target, mtime=0)

    def add(self, name: str, content: bytes) -> None:
        self.add_blocks(name, len(content), [content])

    def add_blocks(self, name: str, size: int, content: Iterable[bytes]) -> None:
        header = tarfile.TarInfo(name)
        header.size = size
        self._stream.write(header.tobuf(tarfile.GNU_FORMAT))
        self._stream.writelines(content)
        self._stream.write(bytes(_padding(size)))

    def close(self) -> None:
        with self._stream:
            self._stream.write(_END)


class Reader:
    def __init__(self, source: IO[bytes]) -> None:
        self._stream = gzip.GzipFile("", "rb", fileobj=source)

    def read(self, name: str, *, at_most: int) -> bytes:
        return b"".join(self.blocks(name, at_most=at_most))

    def blocks(self, name: str, *, at_most: int) -> Iterator[bytes]:
        try:
            header = tarfile.TarInfo.frombuf(self._exactly(tarfile.BLOCKSIZE), "utf-8", "replace")
        except tarfile.HeaderError:
            raise BadArchive(f"{name} is missing.") from None
        if header.name != name or header.type != tarfile.REGTYPE:
            raise BadArchive(f"{header.name!r} stands where the file {name} belongs.")
        if not 0 <= header.size <= at_most:
            raise BadArchive(f"{name} holds more than {at_most:,} bytes.")
        for start in range(0, header.size, BLOCK_BYTES):
            yield self._exactly(min(BLOCK_BYTES, header.size - start))
        self._exactly(_padding(header.size))

    def finish(self) -> None:
        """Reading to the end checks gzip's sum over all that came before."""
        rest = self._up_to(2 * tarfile.RECORDSIZE)
        if any(rest) or not len(_END) <= len(rest) < 2 * tarfile.RECORDSIZE:
            raise BadArchive("it does not end after its last file.")

    def _exactly(self, size: int) -> bytes:
        if len(data := self._up_to(size)) < size:
            raise BadArchive("it is cut short.")
        return data

    def _up_to(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except EOFError:
            raise BadArchive("it is cut short.") from None
        except (gzip.BadGzipFile, zlib.error):
            raise BadArchive("it is not gzip, or fails gzip's checks.") from None
