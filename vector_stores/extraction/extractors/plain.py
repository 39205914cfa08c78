"""Plain text and source code, kept as written."""

from vector_stores.extraction.builder import Builder, clean
from vector_stores.extraction.source import Source


def read(source: Source, out: Builder) -> None:
    out.block(clean(source.text()))
