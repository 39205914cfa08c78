"""What extraction hands to chunking: the text, and where its pages, headings and tables lie.

Every position counts code points into `Document.text`; an end is exclusive.
"""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Heading:
    start: int
    level: int
    title: str


@dataclass(frozen=True, slots=True)
class Table:
    """A run of rows, one a line, whose column names are `header`."""

    start: int
    end: int
    header: str


@dataclass(slots=True)
class Document:
    text: str
    page_starts: list[int] = field(default_factory=list)  # empty for a format without pages
    headings: list[Heading] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what could not be read, for the user


class ExtractionError(Exception):
    """The file cannot be read. The message names the cause and the remedy."""

    def __init__(self, code: Literal["unsupported_file", "invalid_file"], message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
