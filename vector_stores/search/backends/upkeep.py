"""Builds and repairs vector indexes in the background, while searches go on without them."""

import logging
import time

from agentic.core.errors import ApiError
from vector_stores.models import Generation
from vector_stores.search.backends import choice
from vector_stores.search.backends.candidates import CandidateIndex
from vector_stores.search.backends.factory import vector_index
from vector_stores.search.derived import IndexChanged
from vector_stores.search.follower import ChangeFeed

logger = logging.getLogger(__name__)

STEP_SECONDS = 0.5
# The log does not tell of a new backend, a wiped one or a failed write, so all stores are visited.
VISITS_A_STEP = 16
PAUSE_SECONDS = 10.0  # between rounds of visits, and after an outage


class Upkeep:
    """`serving` says that this machine answers searches."""

    def __init__(self, *, serving: bool = True) -> None:
        self._serving = serving
        self._feed = ChangeFeed()
        self._pending: dict[str, int | None] = {}  # generation -> dimensions
        self._visited = ""
        self._next_round = self._resume_at = 0.0

    def step(self) -> bool:
        """True if work is left."""
        if time.monotonic() < self._resume_at or not self._needed():
            return False
        self._pending |= {g.pk: g.dimensions for g in self._feed.changed()} | self._visits()
        for generation_id, dimensions in list(self._pending.items()):
            try:
                if dimensions and self._maintain(generation_id, dimensions):
                    continue
            except IndexChanged:
                pass  # the generation is gone, or the next round repairs it
            except ApiError as error:
                logger.warning("The vector index of %s waits: %s", generation_id, error.message)
                self._resume_at = time.monotonic() + PAUSE_SECONDS
                self._pending.pop(generation_id)  # so that it cannot hold the others up
                break
            except Exception:
                logger.exception("The vector index of %s was not updated", generation_id)
            del self._pending[generation_id]
        return bool(self._pending or self._visited)

    def _needed(self) -> bool:
        if (backend := choice.external_backend()) is not None:
            return backend.shared or self._serving
        return choice.backend_name() == "pgvector"

    def _maintain(self, generation_id: str, dimensions: int) -> bool:
        index = vector_index(generation_id, dimensions)
        return isinstance(index, CandidateIndex) and index.maintain()

    def _visits(self) -> dict[str, int | None]:
        if time.monotonic() < self._next_round:
            return {}
        generations = Generation.objects.exclude(store=None).exclude(dimensions=None)
        rest = generations.filter(pk__gt=self._visited).order_by("pk")
        found = dict(rest.values_list("pk", "dimensions")[:VISITS_A_STEP])
        if len(found) == VISITS_A_STEP:
            self._visited = list(found)[-1]
        else:
            self._visited, self._next_round = "", time.monotonic() + PAUSE_SECONDS
        return found
