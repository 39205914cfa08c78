"""A store of given vectors, with what exact search of it would answer."""

from collections.abc import Sequence

import numpy as np

from agentic.core.keys import project_named
from files.models import File
from vector_stores import attachments, cleanup, log, services
from vector_stores.embedding import Vectors
from vector_stores.embedding.base import unit
from vector_stores.extraction import Document
from vector_stores.ingestion import publishing
from vector_stores.ingestion.chunking import Piece
from vector_stores.ingestion.drafts import Draft
from vector_stores.models import ORDINAL_BITS, VectorStore, VectorStoreFile
from vector_stores.search import filters, indexes
from vector_stores.search.backends.base import VectorReader
from vector_stores.search.backends.candidates import CandidateIndex
from vector_stores.search.backends.factory import vector_index
from vector_stores.search.derived import DerivedIndex, catch_up
from vector_stores.search.selection import Scored, best


def like_embeddings(count: int, dimensions: int = 384, seed: int = 0) -> Vectors:
    """Like a model's vectors, these gather in topics, favour some directions and share one."""
    model, random = np.random.default_rng(dimensions), np.random.default_rng(seed)
    topics = model.standard_normal((40, dimensions), np.float32)
    points = topics[random.integers(len(topics), size=count)]
    points += random.standard_normal(points.shape, np.float32)
    return unit(unit(points * np.arange(1, dimensions + 1) ** -0.4) + 0.7 / dimensions**0.5)


class Sample:
    def __init__(self) -> None:
        self.store = services.create_store(project_id=project_named("default").pk)
        self.generation = self.store.generation
        self.files: dict[int, tuple[str, Vectors]] = {}  # publication -> tag, vectors

    def add(self, files: Sequence[Vectors], tag: str = "", *, index: bool = True) -> list[int]:
        """Publish files as ingestion does. Returns their publications."""
        uploads = File.objects.bulk_create(
            File(project_id=self.store.project_id, filename="sample.txt", size=1) for _ in files
        )
        rows = VectorStoreFile.objects.bulk_create(
            VectorStoreFile(store=self.store, file=file, attributes={"tag": tag}, chunking={})
            for file in uploads
        )
        drafts = [
            Draft(row, {}, Document("x"), [Piece(0, 1)] * len(vectors), vectors=vectors)
            for row, vectors in zip(rows, files, strict=True)
        ]
        staged = publishing.stage(drafts, self.generation)
        if index:
            catch_up(self.index())
        publishing.go_live(staged, self.generation)
        self.files |= {pk: (tag, rows) for pk, rows in zip(staged.values(), files, strict=True)}
        return list(staged.values())

    def remove(self, publications: Sequence[int]) -> None:
        attachments.detach(self.store.files.filter(publications__in=publications))
        for pk in publications:
            del self.files[pk]

    def delete(self) -> None:
        services.delete_stores(VectorStore.objects.filter(pk=self.store.pk))
        cleanup.purge()

    def index(self) -> DerivedIndex[VectorReader]:
        assert self.generation.dimensions
        return vector_index(self.generation.pk, self.generation.dimensions)

    def settle(self) -> None:
        """Do what the background would."""
        catch_up(index := self.index())
        while isinstance(index, CandidateIndex) and index.maintain():
            pass

    def view(self, tag: str | None = None) -> indexes.View:
        head = log.head(self.generation.pk)
        assert head is not None
        condition = {"type": "eq", "key": "tag", "value": tag}
        tree = None if tag is None else filters.parse(condition, "filters")
        return indexes.opened(self.generation.pk).select(head, tree, self.generation.dimensions)

    def search(self, query: Vectors, tag: str | None = None, limit: int = 10) -> Scored:
        view = self.view(tag)
        return view.vectors().top(query, view.selection, limit)

    def exact(self, queries: Vectors, tag: str | None = None) -> list[Scored]:
        chosen = {pk: rows for pk, (name, rows) in self.files.items() if tag in (None, name)}
        ids = np.concatenate([(pk << ORDINAL_BITS) + np.arange(len(v)) for pk, v in chosen.items()])
        scores = np.concatenate([rows @ queries.T for rows in chosen.values()])
        return [best(ids, column, 10) for column in scores.T]

    def recall(self, queries: Vectors, tag: str | None = None, limit: int = 50) -> float:
        """At 10. A chunk that ties with the tenth counts as found."""
        shares = []
        for query, exact in zip(queries, self.exact(queries, tag), strict=True):
            found = self.search(query, tag, limit)
            near = found.scores[:10] >= exact.scores[-1] - 1e-5
            shares.append(np.count_nonzero(near) / len(exact.ids))
        return float(np.mean(shares))
