"""Text to vectors, by the model that a store recorded."""

import numpy as np

from agentic.config import config
from agentic.core.http import Upstream
from vector_stores.embedding.base import Embedder, EmbedderDown, EmbeddingRefused, Identity, Vectors

__all__ = [
    "Embedder",
    "EmbedderDown",
    "EmbeddingRefused",
    "Identity",
    "Vectors",
    "configured_identity",
    "embedder_for",
]


def configured_identity() -> Identity | None:
    """The identity that a new store gets; None means keyword search only."""
    settings = config().file_search
    if not settings.embedding_model:
        return None
    return Identity(settings.embedding_base_url or "", settings.embedding_model)


class _Plain:
    def __init__(self, identity: Identity) -> None:
        self.identity = identity

    def embed_documents(self, texts):  # type: ignore[no-untyped-def]
        server = Upstream("The embedding server", self.identity.endpoint)
        body = {"model": self.identity.model, "input": list(texts)}
        data = server.call("/embeddings", body, timeout=60)["data"]
        return np.array([item["embedding"] for item in data], dtype=np.float32)

    embed_queries = embed_documents


def embedder_for(identity: Identity) -> Embedder:
    """Cheap to call. Raises an ApiError that names `agentic reingest` if the settings no longer
    name the identity's endpoint."""
    return _Plain(identity)
