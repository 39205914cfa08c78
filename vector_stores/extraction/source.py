"""A file to read, and its bytes as text."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from vector_stores.extraction import limits
from vector_stores.extraction.document import ExtractionError, over_limit, unsupported

_HEAD_BYTES = 4096
# What editors and spreadsheets save today. Rarer candidates only win by mistake on short files.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("iso8859-2", "koi8-r", "mac-roman"),
    *("cp932", "euc-jp", "cp949", "gb18030", "big5"),
)
# A few accents fit several code pages about equally, and this one is by far the most used.
_PRIOR: dict[str | None, float] = {"Windows-1252": 0.015}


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
            decode(self.head)  # a large binary file is told that it is binary
            raise over_limit(
                f"{limits.MAX_TEXT_BYTES // limits.MIB} MiB of text ({limits.MAX_TOKENS:,} tokens)"
            )
        return self.markup()


def decode(data: bytes) -> str:
    import chardet

    sample = _telling_lines(data)
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample) or 1, include_encodings=_ENCODINGS
    )
    best = max(guesses, key=lambda guess: guess["confidence"] + _PRIOR.get(guess["encoding"], 0))
    if best["encoding"] is None:
        raise unknown_format()
    return data.decode(best["encoding"], "replace")


def _telling_lines(data: bytes) -> bytes:
    """ASCII lines drown out the few that show the encoding, and control codes suggest binary."""
    if data.count(0) * 4 > len(data):  # UTF-16 or binary: it has no such lines
        return data
    lines = (line for line in io.BytesIO(data) if not line.isascii())
    return b"".join(lines).translate(None, b"\0\x1b")


def unknown_format() -> ExtractionError:
    return unsupported(
        "The file's format is not supported: it is neither text nor a known kind of document. "
        "Save it as PDF, DOCX, PPTX, XLSX, HTML or UTF-8 text."
    )
