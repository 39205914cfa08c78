"""Text to search terms, the same way for documents and queries, in any language."""

import re

VERSION = 1  # raise it when terms change: keyword indexes then rebuild themselves


def document_terms(text: str) -> str:
    """The terms to index, in order, between single spaces."""
    return " ".join(re.findall(r"\w+", text.lower()))


def query_terms(query: str) -> dict[str, float]:
    """The terms to look for, each with its weight. Empty if the query has no words."""
    return dict.fromkeys(document_terms(query).split(), 1.0)
