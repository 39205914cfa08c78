"""A model's answer as the console shows it: numbered citations, and the searches behind them."""

from typing import Any

from agentic.console import passages
from responses_api.services import Answer
from vector_stores.search.results import Hit


def present(answer: Answer) -> dict[str, Any]:
    found = [(hit, " ".join(search.queries)) for search in answer.searches for hit in search.hits]
    sources: dict[tuple[Any, ...], dict[str, Any]] = {}
    paragraphs = []
    for part in answer.parts:
        pieces, position = [], 0
        for citation in part.get("annotations", []):
            key = (citation["file_id"], citation.get("chunk_id"))
            if key not in sources:
                sources[key] = _source(citation, found) | {"number": len(sources) + 1}
            pieces.append((part["text"][position : citation["index"]], sources[key]))
            position = citation["index"]
        paragraphs.append([*pieces, (part.get("text", "")[position:], {})])
    return {
        "response": answer.response,
        "paragraphs": paragraphs,
        "sources": list(sources.values()),
        "calls": [item for item in answer.response["output"] if item["type"] == "function_call"],
        "searches": [
            (search, passages.present(search.hits, " ".join(search.queries)))
            for search in answer.searches
        ],
    }


def _source(citation: dict[str, Any], found: list[tuple[Hit, str]]) -> dict[str, Any]:
    """The passage that was cited or, for a citation of a whole file, the file's best."""
    for hit, query in found:
        if hit.file_id == citation["file_id"] and citation.get("chunk_id") in (None, hit.chunk_id):
            return {"filename": hit.filename} | passages.present([hit], query)[0]
    return {"filename": citation["filename"]}
