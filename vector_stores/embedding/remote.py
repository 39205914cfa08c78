"""Embeddings from a server, in batches and windows that adapt to what it takes."""

import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from pydantic import SecretStr

from agentic.core.http import Upstream
from vector_stores.embedding.base import EmbedderDown, Identity, Vectors, pool
from vector_stores.embedding.endpoint import (
    FOR_DOCUMENTS,
    FOR_QUERIES,
    Endpoint,
    Patience,
    Rejected,
    stack,
)
from vector_stores.embedding.windows import SMALLEST, Window, estimate, halves
from vector_stores.lanes import Lanes

BATCH = 32  # what most servers take; a query that meets one at the server waits for little
RELEARN_SECONDS = 3600


class RemoteEmbedder:
    def __init__(
        self, identity: Identity, key: SecretStr | None, *, max_tokens: int | None, concurrency: int
    ) -> None:
        server = Upstream("The embedding server", identity.endpoint, key)
        self._identity = identity
        self._endpoint = Endpoint(server, identity.model, identity.document_prefix)
        self._window = Window(max_tokens)
        self._exploring = threading.Lock()
        self._lanes = Lanes(concurrency, "embed")
        self._smaller_batch = BATCH
        self._smaller_until = 0.0
        self._cuts = 0  # of texts that the server would not take whole

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return np.empty((0, 0), dtype=np.float32)
        prefix = self._identity.document_prefix
        with self._exploring:
            windows = self._window.split(texts, prefix, partial(self._probe, FOR_DOCUMENTS))
        send = partial(self._send, prefix, FOR_DOCUMENTS)
        return pool(stack(self._lanes.map(send, self._batches(windows))), windows)

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        prefix = self._identity.query_prefix
        windows = self._window.split(texts, prefix, partial(self._probe, FOR_QUERIES))
        blocks = [self._send(prefix, FOR_QUERIES, batch) for batch in self._batches(windows)]
        return pool(stack(blocks), windows)

    def _probe(self, patience: Patience, texts: list[str]) -> Vectors:
        # One at a time, so that a refusal is about the length and not about the batch.
        return stack([self._endpoint.embed([text], patience) for text in texts])

    def _batches(self, windows: list[list[str]]) -> Iterator[list[str]]:
        texts = [window for text in windows for window in text]
        start = 0
        while start < len(texts):
            end = start + self._batch_size()
            yield texts[start:end]
            start = end

    def _batch_size(self) -> int:
        return self._smaller_batch if time.monotonic() < self._smaller_until else BATCH

    def _shrink(self, size: int) -> None:
        self._smaller_batch = min(size, self._batch_size())
        self._smaller_until = time.monotonic() + RELEARN_SECONDS

    def _send(self, prefix: str, patience: Patience, texts: list[str]) -> Vectors:
        """One row for each text, in as many requests as it takes."""
        half = (len(texts) + 1) // 2
        try:
            return self._endpoint.embed([prefix + text for text in texts], patience)
        except EmbedderDown as error:
            if error.status == 504 and patience is FOR_DOCUMENTS and len(texts) > 1:
                self._shrink(half)  # or a slow server would time out on every later try too
            raise
        except Rejected:
            if len(texts) == 1 and estimate(texts[0]) <= SMALLEST:
                raise
        if len(texts) == 1:
            parts = halves(texts[0])
            self._cuts += 1
            return pool(self._send(prefix, patience, parts), [parts])
        return self._send_halves(prefix, patience, texts[:half], texts[half:])

    def _send_halves(
        self, prefix: str, patience: Patience, first: list[str], second: list[str]
    ) -> Vectors:
        send = partial(self._send, prefix, patience)
        before = self._cuts
        vectors = stack([send(first), send(second)])
        if self._cuts == before:  # no text was at fault, so their number was
            self._shrink(len(first))
        return vectors
