"""A file to read, and its bytes as text."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from vector_stores.extraction import limits
from vector_stores.extraction.decoding import decode
from vector_stores.extraction.document import over_limit

_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Source:
    path: Path
    filename: str
    depth: int = 0  # how many messages it is attached within

    @cached_property
    def suffix(self) -> str:
        return PurePath(self.filename.strip()).suffix.lower()

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size

    @cached_property
    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES)

    def markup(self) -> str:
        return decode(self.path.read_bytes())

    def text(self) -> str:
        if self.size > limits.MAX_TEXT_BYTES:
            decode(self.head, "utf-8")  # a large binary file is told that it is binary
            raise over_limit(
                f"{limits.MAX_TEXT_BYTES // limits.MIB} MiB of text ({limits.MAX_TOKENS:,} tokens)"
            )
        return self.markup()
