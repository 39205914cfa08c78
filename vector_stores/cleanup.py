"""Removes what deleting leaves behind, in steps short enough to hold up no other writer."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from agentic.core import db
from vector_stores import attachments
from vector_stores.models import (
    ORDINAL_BITS,
    Change,
    Chunk,
    Detachment,
    ExtractedText,
    Generation,
    Publication,
    VectorStore,
)
from vector_stores.search import indexes

HISTORY = timedelta(days=30)  # of logs, and of detached files as cursors
CHUNKS_A_STEP = 2000


def purge() -> None:
    """Delete withdrawn publications, and generations that no store has."""
    retired = list(Generation.objects.filter(store=None))
    for generation in retired:
        with db.writing():
            generation.publications.exclude(attachment=None).update(attachment=None, live=False)
    withdrawn = Publication.objects.filter(attachment=None).values_list("pk", "chunk_count")
    while found := list(withdrawn[:200]):
        _delete_publications(found)
    for generation in retired:
        indexes.drop(generation)
        with db.writing():
            Generation.objects.filter(pk=generation.pk).delete()


def _delete_publications(found: list[tuple[int, int]]) -> None:
    """Deletes as many of them as make one step, or a part of the first if that is large."""
    ids: list[int] = []
    total = 0
    for pk, count in found:
        if ids and total + count > CHUNKS_A_STEP:
            break
        ids.append(pk)
        total += count
    for ordinal in range(CHUNKS_A_STEP, total, CHUNKS_A_STEP):
        with db.writing():
            Chunk.objects.of(ids[0]).filter(pk__lt=(ids[0] << ORDINAL_BITS) + ordinal).delete()
    with db.writing():
        for pk in ids:
            Chunk.objects.of(pk).delete()
        ExtractedText.objects.filter(pk__in=ids).delete()
        Publication.objects.filter(pk__in=ids).delete()


def tidy() -> None:
    """Empty expired stores, and forget old history."""
    for store in VectorStore.objects.exclude(expires_after_days=None):
        if store.expired and store.files.exists():
            attachments.detach(store.files.all())
    cutoff = timezone.now() - HISTORY
    with db.writing():
        Detachment.objects.filter(created_at__lt=cutoff).delete()
        Change.objects.filter(created_at__lt=cutoff, version__lt=F("generation__version")).delete()
    indexes.drop_strays()
