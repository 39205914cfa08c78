"""All the checks of `verify`. Each is safe beside a running server."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from django.db.models import Sum

from agentic.config import MIB
from agentic.core import presence
from agentic.core.errors import ApiError
from agentic.core.progress import ShowProgress, no_progress
from files import ledger
from files.verification import verify_bytes
from vector_stores.models import Generation, VectorStore
from vector_stores.search import indexes
from vector_stores.search.derived import IndexChanged
from vector_stores.verification import content
from vector_stores.verification import indexes as index_checks


@dataclass(frozen=True)
class Finding:
    area: str  # bytes, chunks or index
    kind: str
    name: str  # the ID of what it concerns
    detail: str
    repaired: bool = False


def verify(
    *, repair: bool = False, patience: float = 30, progress: ShowProgress = no_progress
) -> list[Finding]:
    """`repair` mends what can be derived again, and deletes nothing that cannot."""
    findings = _bytes(repair, progress)
    lost = {finding.name for finding in findings}
    stores = list(VectorStore.objects.order_by("pk"))
    for number, store in enumerate(stores):
        progress("Stores", number, len(stores))
        found = _chunks(store, lost, repair, patience)
        findings += found.values()
        unsound = {pk for pk, finding in found.items() if not finding.repaired}
        findings += _indexes(store, unsound, repair)
    return findings + _strays(repair)


def _bytes(repair: bool, progress: ShowProgress) -> list[Finding]:
    total = sum(model.objects.aggregate(all=Sum("size"))["all"] or 0 for model in ledger.OWNERS)
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        progress("Reading MiB", done // MIB, max(done, total) // MIB)

    return [Finding("bytes", **vars(f)) for f in verify_bytes(repair=repair, progress=advance)]


def _chunks(
    store: VectorStore, lost: set[str], repair: bool, patience: float
) -> dict[int, Finding]:
    found = {
        row.pk: Finding(
            "chunks", "incomplete", row.file_id, f"{row.file.filename!r} in {store.pk}: {lack}"
        )
        for row, lack in content.faults(store)
    }
    # Without its bytes, what is left of a file's chunks is all there is.
    ids = [pk for pk, finding in found.items() if finding.name not in lost]
    if not (repair and ids):
        return found
    try:
        mended = content.repair(store, ids, patience=patience)
    except ApiError as error:
        return {pk: replace(f, detail=f"{f.detail} {error.message}") for pk, f in found.items()}
    return {pk: replace(finding, repaired=pk in mended) for pk, finding in found.items()}


def _indexes(store: VectorStore, unsound: set[int], repair: bool) -> Iterator[Finding]:
    serving = Generation.objects.filter(serving=store.pk)
    if not (generation := serving.first()):
        return
    for index in indexes.of(generation):
        subject, fault, repaired = f"Its {index_checks.name_of(index)}", None, False
        try:
            fault = index_checks.fault(index, generation, unsound)
            if repair and not unsound and (fault or index.open() is None):
                index_checks.rebuild(index)
                repaired = True
        except IndexChanged:
            pass  # the store was deleted or reingested
        except ApiError as error:
            yield Finding("index", "unchecked", store.pk, f"{subject}: {error.message}")
        if fault and serving.filter(pk=generation.pk).exists():
            yield Finding("index", fault[0], store.pk, f"{subject} {fault[1]}", repaired)


def _strays(repair: bool) -> list[Finding]:
    detail = "This machine has indexes of it, but no store in the database does."
    strays = indexes.strays()
    if strays and not repair:
        presence.await_tidying(lambda: set(strays) & set(indexes.strays()))
        strays = sorted(set(strays) & set(indexes.strays()))
    findings = [Finding("index", "stray", name, detail, repair) for name in strays]
    if repair:
        indexes.drop_strays()
    return findings
