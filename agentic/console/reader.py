"""A file's extracted text, a few chunks at a time, with its chunks and pages marked."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from django.contrib import messages
from django.db.models.functions import Substr
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect

from agentic.console.passages import Span, marked
from agentic.console.site import VIEW_DOCUMENTS, admin_url, require
from vector_stores import attachments
from vector_stores.models import ORDINAL_BITS, Chunk, ExtractedText, VectorStoreFile
from vector_stores.search.analysis import matching_spans

CHUNKS_SHOWN = 25
LEAD_CHUNKS = 2  # shown ahead of a passage
MAX_CHARS = 500_000
_LARGEST = 2**31 - 1


@dataclass(slots=True)
class Piece:
    """A run of text, and the marks that stand before it."""

    html: str
    selected: bool
    page: int | None
    ended: list[int]  # the chunks that end here, inside a later chunk
    anchor: bool


@dataclass(slots=True)
class Row:
    """The text from one chunk's start to the next one's."""

    number: int
    chunk: Chunk
    pieces: list[Piece] = field(default_factory=list)


def open_passage(request: HttpRequest) -> HttpResponse:
    """Hits name a store and a file; this finds the page of that pair."""
    require(request, VIEW_DOCUMENTS)
    query = request.GET.copy()
    store_id, file_id = (query.pop(name, [""])[-1] for name in ("store", "file"))
    if row := VectorStoreFile.objects.filter(store_id=store_id, file_id=file_id).first():
        url = admin_url(VectorStoreFile, "change", row.pk)
        return redirect(f"{url}?{query.urlencode()}#passage")
    messages.warning(request, "That file has left its store, or is on a remote server.")
    return redirect(admin_url(VectorStoreFile, "changelist"))


def read(attachment: VectorStoreFile, query: QueryDict) -> dict[str, Any] | None:
    """`query` may hold a `chunk` or a `page` to begin at, or a passage's `start` and `end`."""
    source = ExtractedText.objects.filter(publication__in=attachments.live_publication(attachment))
    if not (found := source.values_list("pk", "publication__chunk_count", "page_starts").first()):
        return None
    publication_id, total, page_starts = found
    start, end, page = (_integer(query, name) for name in ("start", "end", "page"))
    if page and page_starts:
        start = end = page_starts[min(page, len(page_starts)) - 1]
    first = max(min(_integer(query, "chunk") or 1, total) - 1, 0)
    base = publication_id << ORDINAL_BITS
    chunks = Chunk.objects.of(publication_id).only("start_char", "end_char", "heading")
    if start is not None:
        holder = chunks.filter(start_char__lte=start).values_list("pk", flat=True).last() or base
        first = max(holder - base - LEAD_CHUNKS, 0)
    if not (shown := list(chunks.filter(pk__gte=base + first)[: CHUNKS_SHOWN + 1])):
        return None
    following = shown.pop() if len(shown) > CHUNKS_SHOWN else None
    offset = shown[0].start_char if first else 0
    length = min((following.start_char if following else shown[-1].end_char) - offset, MAX_CHARS)
    window = source.values_list(Substr("text", offset + 1, length), flat=True).first() or ""
    rows = [Row(first + n, chunk) for n, chunk in enumerate(shown, 1)]
    passage = (-1, -1) if start is None else (start, start if end is None else end)
    _fill(rows, window, offset, page_starts, passage, query.get("q", "")[:200])
    return {
        "rows": rows,
        "first": first + 1,
        "last": first + len(rows),
        "total": total,
        "pages": len(page_starts),
        "previous": first and max(first - CHUNKS_SHOWN, 0) + 1,
        "next": following and first + len(rows) + 1,
    }


def _integer(query: QueryDict, name: str) -> int | None:
    value = query.get(name, "")
    return min(int(value), _LARGEST) if value.isdecimal() and len(value) < 20 else None


def _fill(
    rows: list[Row], text: str, offset: int, page_starts: list[int], passage: Span, query: str
) -> None:
    """Cut `text`, which begins at `offset` in the file, into the rows' pieces."""
    after = offset + len(text)
    starts = {row.chunk.start_char: row for row in rows[1:]}
    pages = {start: number for number, start in enumerate(page_starts, 1)}
    ends = defaultdict(list)
    for row, later in pairwise(rows):
        if row.chunk.end_char > later.chunk.start_char:
            ends[row.chunk.end_char].append(row.number)
    spans = matching_spans(text, query) if query else []
    cuts = sorted({at for at in (*starts, *pages, *ends, *passage) if offset < at < after})
    row = rows[0]
    for begin, end in pairwise([offset, *cuts, after]):
        row = starts.get(begin, row)
        html = marked(text, spans, begin - offset, end - offset)
        selected = passage[0] <= begin < passage[1]
        row.pieces.append(Piece(html, selected, pages.get(begin), ends[begin], begin == passage[0]))
