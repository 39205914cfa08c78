"""Search hits as the console shows them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from django.urls import reverse
from django.utils.html import escape
from django.utils.http import urlencode
from django.utils.safestring import SafeString, mark_safe

from vector_stores.search.analysis import matching_spans
from vector_stores.search.results import Hit

SNIPPET_CHARS = 320
_LEAD_CHARS = 60

Span = tuple[int, int]


def marked(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> SafeString:
    """`text[start:end]` as HTML, with the spans, which are in order and apart, marked."""
    end = len(text) if end is None else end
    inside = [(max(a, start), min(b, end)) for a, b in spans if a < end and b > start]
    cuts = [start, *(edge for span in inside for edge in span), end]
    pieces = [escape(text[a:b]) for a, b in pairwise(cuts)]
    return mark_safe("".join(f"<mark>{p}</mark>" if n % 2 else p for n, p in enumerate(pieces)))


def passage_url(hit: Hit, query: str = "") -> str:
    """By position in the text, which outlives the chunk when the file is chunked anew."""
    place = {"start": hit.start_char, "end": hit.end_char, "q": query[:200] or None}
    given = {name: value for name, value in place.items() if value is not None}
    where = {"store": hit.store_id, "file": hit.file_id}
    return f"{reverse('admin:passage')}?{urlencode(where | given)}"


def present(hits: Sequence[Hit], query: str) -> list[dict[str, Any]]:
    return [_present(hit, query) for hit in hits]


def _present(hit: Hit, query: str) -> dict[str, Any]:
    spans = matching_spans(hit.text, query)
    start, end = _snippet(hit.text, spans)
    return {
        "hit": hit,
        "url": passage_url(hit, query),
        "before": marked(hit.text, spans, 0, start),
        "snippet": marked(hit.text, spans, start, end),
        "after": marked(hit.text, spans, end),
        "parts": [(name, value, round(100 * value)) for name, value in hit.parts.items()],
    }


def _snippet(text: str, spans: list[Span]) -> Span:
    """The stretch with the most different matches, cut between words."""
    if len(text) <= SNIPPET_CHARS + _LEAD_CHARS:
        return 0, len(text)

    def variety(index: int) -> int:
        reach = spans[index][0] + SNIPPET_CHARS - _LEAD_CHARS
        return len({text[a:b].lower() for a, b in spans[index : index + 30] if b <= reach})

    anchor = spans[max(range(len(spans)), key=variety)][0] if spans else 0
    start = 0
    if anchor > _LEAD_CHARS:
        start = text.find(" ", anchor - _LEAD_CHARS, anchor) + 1 or anchor - _LEAD_CHARS
    end = start + SNIPPET_CHARS
    return start, min(max(text.find(" ", end, end + 30), end), len(text))
