"""Ingestion that a command waits for. It does the work too, so no server has to be running."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.utils import timezone

from agentic.core import presence
from agentic.core.errors import ApiError
from agentic.core.models import Presence
from vector_stores.embedding import configured_identity
from vector_stores.ingestion import rebuilding, reingest
from vector_stores.ingestion.jobs import Files
from vector_stores.ingestion.worker import Worker
from vector_stores.models import Generation, Status, VectorStore

POLL_SECONDS = 0.1


@contextmanager
def working(store: VectorStore) -> Iterator[None]:
    """Run a worker for this store alone. It shares the work with any others through the leases."""
    worker = Worker(serving=False, only=[store.pk])
    thread = threading.Thread(target=worker.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        thread.join()


def refuse_other_settings() -> None:
    """Raises if a running server could not search what this process's settings would build."""
    identity = configured_identity()

    def disagrees(worker: Presence) -> bool:
        if identity is None:
            return bool(worker.embedding_model)
        return bool(identity.endpoint) and identity.endpoint not in worker.embedding_endpoints

    for worker in filter(disagrees, presence.workers()):
        # One that was killed is still listed for a while: only its next beat shows that it runs.
        due = worker.seen_at + timedelta(seconds=1.25 * presence.BEAT_SECONDS)
        row = Presence.objects.filter(pk=worker.pk)
        while timezone.now() < due and row.filter(seen_at=worker.seen_at).exists():
            time.sleep(POLL_SECONDS)
        if row.filter(seen_at__gt=worker.seen_at).exists():
            raise ApiError(
                f"The server or worker on {worker.host} has other embedding settings than this "
                "command. Restart it with the new settings first, or run this with its settings."
            )


def wait_for_files(files: Files, *, patience: float, report: Callable[[int], object]) -> None:
    """Returns once none is in progress. `report` is told how many still are."""
    pending = files.filter(status=Status.IN_PROGRESS)
    began = timezone.now()
    while left := pending.count():
        report(left)
        cutoff = timezone.now() - timedelta(seconds=patience)
        overdue = pending.filter(waiting_since__lte=cutoff).values_list("error_message", flat=True)
        if began <= cutoff and (reason := overdue.first()):
            cause = reason.removeprefix("Waiting: ")
            raise ApiError(f"{cause} Files that stay in the queue: {left:,}.", status=503)
        time.sleep(POLL_SECONDS)
    report(0)


def wait_for_switch(
    store: VectorStore,
    generation: Generation,
    *,
    patience: float,
    report: Callable[[reingest.Progress], object],
) -> None:
    """Returns once the generation serves. Raises an ApiError if its reingestion stops."""
    while (job := reingest.current(store)) and job.pk == generation.pk:
        began = time.monotonic()
        if progress := reingest.progress(store):
            report(progress)
            if progress.error:
                raise ApiError(
                    f"{progress.error}\nThe store serves as before. Run this again to resume."
                )
        if job.waiting_since and timezone.now() - job.waiting_since >= timedelta(seconds=patience):
            rebuilding.give_up_waiting(generation)
        # Counting a large store's files is not free.
        time.sleep(max(POLL_SECONDS, 10 * (time.monotonic() - began)))
    if not VectorStore.objects.filter(pk=store.pk, generation=generation).exists():
        raise ApiError("The reingestion was cancelled or replaced, or its store was deleted.")
