"""Bytes to text, with pages, headings and tables."""

from pathlib import Path

from vector_stores.extraction.document import Document, ExtractionError

__all__ = ["Document", "ExtractionError", "extract"]


def extract(path: Path, filename: str) -> Document:
    """Read the file at `path`, which its owner called `filename`. Safe in any thread."""
    text = path.read_text(errors="replace").replace("\0", "")
    if not text.strip():
        raise ExtractionError("invalid_file", "No text was found in the file.")
    return Document(text)
