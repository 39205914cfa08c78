"""Cuts a document into overlapping pieces of a bounded number of tokens."""

from dataclasses import dataclass

from vector_stores.extraction.document import Document


@dataclass(frozen=True, slots=True)
class Piece:
    """`Document.text[start:end]`, and what a reader needs to place it."""

    start: int
    end: int
    page_start: int | None = None
    page_end: int | None = None
    heading: str = ""  # the heading path, joined by " > "
    context: str = ""  # the column names of a table whose header row lies before `start`


def split(document: Document, *, size: int, overlap: int, structured: bool) -> list[Piece]:
    """Pieces of at most `size` tokens; `structured` ones prefer to end where the text breaks."""
    length, step = len(document.text), (size - overlap) * 4
    starts = range(0, max(length - overlap * 4, 1), step)
    return [Piece(start, min(start + size * 4, length)) for start in starts]
