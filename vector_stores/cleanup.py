"""Removes what deleting leaves behind, in steps short enough to hold up no other writer."""

from datetime import timedelta

from django.db.models import F, QuerySet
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
            held = _unlocked(generation.publications.exclude(attachment=None))
            Publication.objects.filter(pk__in=held).update(attachment=None, live=False)
    withdrawn = Publication.objects.filter(attachment=None).values_list("pk", "chunk_count")
    while (found := list(withdrawn[:200])) and _delete_publications(found):
        pass
    for generation in retired:
        indexes.drop(generation)
        with db.writing():
            Generation.objects.filter(pk=generation.pk, publications=None).delete()


def _unlocked(publications: QuerySet[Publication]) -> QuerySet[Publication, int]:
    """A purge holds no store's lock, so waiting for a row could deadlock. It comes back later."""
    return publications.select_for_update(skip_locked=True).values_list("pk", flat=True)


def _delete_publications(found: list[tuple[int, int]]) -> bool:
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
        ids = list(_unlocked(Publication.objects.filter(pk__in=ids)))
        for pk in ids:
            Chunk.objects.of(pk).delete()
        ExtractedText.objects.filter(pk__in=ids).delete()
        Publication.objects.filter(pk__in=ids).delete()
    return bool(ids)


def tidy() -> None:
    """Empty expired stores, and forget old history."""
    for store in VectorStore.objects.exclude(expires_after_days=None):
        if store.expired and store.files.exists():
            attachments.detach(store.files.all())
    cutoff = timezone.now() - HISTORY
    with db.writing():
        Detachment.objects.filter(created_at__lt=cutoff).delete()
        Change.objects.filter(created_at__lt=cutoff, version__lt=F("generation__version")).delete()
