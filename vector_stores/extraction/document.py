"""What extraction hands to chunking: the text, and where its pages, headings and tables lie.

Every position counts code points into `Document.text`; an end is exclusive.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from vector_stores.extraction import limits

if TYPE_CHECKING:
    from vector_stores.tokens import TokenMap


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


@dataclass
class Document:
    text: str
    page_starts: list[int] = field(default_factory=list)  # empty for a format without pages
    headings: list[Heading] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what could not be read, for the user

    @cached_property
    def tokens(self) -> "TokenMap":
        # Imported here, because parser processes have no use for NumPy or the vocabulary.
        from vector_stores.tokens import TokenMap, TooManyTokens

        try:
            return TokenMap(self.text, limit=limits.MAX_TOKENS)
        except TooManyTokens:
            raise over_limit(f"{limits.MAX_TOKENS:,} tokens") from None


class ExtractionError(Exception):
    """The file cannot be read. The message names the cause and the remedy."""

    def __init__(
        self, code: Literal["unsupported_file", "invalid_file", "server_error"], message: str
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid(message: str) -> ExtractionError:
    return ExtractionError("invalid_file", message)


def unsupported(message: str) -> ExtractionError:
    return ExtractionError("unsupported_file", message)


def over_limit(limit: str, remedy: str = "Split it into smaller files.") -> ExtractionError:
    return invalid(f"The file is over the limit of {limit}. {remedy}")


def too_deep(levels: int = limits.MAX_NESTING) -> ExtractionError:
    return over_limit(f"{levels:,} levels of nesting", "Flatten its structure.")


def needs_password() -> ExtractionError:
    return invalid("The file needs a password to open. Upload a copy saved without the password.")
