"""Bytes to text, with pages, headings and tables.

Nothing in this package imports Django, and a parser is imported only where it runs.
"""

from pathlib import Path

from vector_stores.extraction import formats, limits, pool
from vector_stores.extraction.document import Document, ExtractionError
from vector_stores.extraction.source import Source

__all__ = ["Document", "ExtractionError", "extract"]


def extract(path: Path, filename: str) -> Document:
    """Read the file at `path`, which its owner called `filename`. Safe in any thread."""
    source = Source(path.absolute(), filename)
    read = pool.read if formats.needs_isolation(source) else formats.read
    document = read(source)
    # A character is at most four tokens. Chunking reuses the tokens counted here.
    if len(document.text) * 4 > limits.MAX_TOKENS:
        len(document.tokens)
    return document
