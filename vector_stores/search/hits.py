"""Loads a search's winners from the database, which has the last word on what is live."""

from collections.abc import Sequence
from typing import NamedTuple

from django.utils import timezone

from agentic.core import db
from files.models import File
from files.services import delete_files
from vector_stores.models import ORDINAL_BITS
from vector_stores.search.results import Hit


class Winner(NamedTuple):
    chunk_id: int
    score: float
    parts: dict[str, float]


def public_id(chunk_id: int) -> str:
    return f"chunk_{chunk_id:x}"


def private_id(chunk_id: str) -> int:
    return int(chunk_id.removeprefix("chunk_"), 16)


def load(store_id: str, winners: Sequence[Winner]) -> list[Hit]:
    """In the order given, less those that have been withdrawn."""
    if not winners:
        return []
    ids = [winner.chunk_id for winner in winners]
    rows = db.select(
        "SELECT c.id, f.expires_at, f.id, f.filename, c.text, a.attributes, c.start_char, "
        "c.end_char, c.page_start, c.page_end, c.heading, c.context FROM vector_stores_chunk c "
        f"JOIN vector_stores_publication p ON p.id = (c.id >> {ORDINAL_BITS}) "
        "JOIN vector_stores_vectorstorefile a ON a.id = p.attachment_id "
        "JOIN files_file f ON f.id = a.file_id "
        f"WHERE c.id IN ({db.placeholders(ids)}) AND p.live AND a.store_id = %s",
        [*ids, store_id],
    )
    found = {row[0]: row[2:] for row in rows}
    if expired := {row[2] for row in rows if row[1] and db.as_time(row[1]) <= timezone.now()}:
        # Ahead of the clean-up. The deletion is logged, which makes the search start again.
        delete_files(File.objects.filter(pk__in=expired))
    hits = []
    for chunk_id, score, parts in winners:
        if chunk_id in found and found[chunk_id][0] not in expired:
            file_id, filename, text, attributes, *place = found[chunk_id]
            hit = Hit(
                store_id,
                file_id,
                filename,
                score,
                text,
                db.as_json(attributes),
                public_id(chunk_id),
                *place,
            )
            hit.parts = parts
            hits.append(hit)
    return hits
