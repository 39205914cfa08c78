"""Runs against whichever backend the settings choose."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from django.db import connection

from vector_stores import log
from vector_stores.embedding import Vectors
from vector_stores.embedding.base import unit
from vector_stores.models import ORDINAL_BITS, Change, Chunk, Generation, new_generation_id
from vector_stores.search import indexes
from vector_stores.search.backends import Space, VectorBackend
from vector_stores.search.backends.choice import external_backend
from vector_stores.search.backends.contract.sample import Sample, like_embeddings
from vector_stores.search.derived import catch_up, delta_from

QUERIES = like_embeddings(10, seed=99)
AXES = np.eye(8, dtype=np.float32)
HUGE = 2**62  # past what a float holds exactly


def files_of(chunks: int, each: int = 10, seed: int = 0) -> list[Vectors]:
    return np.split(like_embeddings(chunks, seed=seed), chunks // each)


def assert_exact(sample: Sample, query: Vectors = QUERIES[0], tag: str | None = None) -> None:
    found, exact = sample.search(query, tag, 50), sample.exact(query[None], tag)[0]
    assert found.ids[:10].tolist() == exact.ids.tolist()
    assert found.scores[:10] == pytest.approx(exact.scores, abs=1e-5)


class TestSearch:
    """Through the server's own code."""

    @pytest.fixture
    def new_sample(self) -> Iterator[Callable[[], Sample]]:
        made: list[Sample] = []

        def new_sample() -> Sample:
            made.append(Sample())
            return made[-1]

        yield new_sample
        for sample in made:
            sample.delete()

    @pytest.fixture
    def sample(self, new_sample: Callable[[], Sample]) -> Sample:
        return new_sample()

    def test_recall_with_and_without_filters(self, sample: Sample) -> None:
        sample.add(files_of(2500, 50), "half")
        sample.add(files_of(2500, 50, seed=1))
        # What a narrow filter matches may lie far from the query.
        sample.add(np.split(-like_embeddings(12, seed=2), 4), "rare")
        sample.settle()
        for tag in (None, "half", "rare"):
            assert sample.recall(QUERIES, tag) >= 0.98, tag
        assert len(sample.search(QUERIES[0], "rare", 50).ids) == 12
        assert len(sample.search(QUERIES[0], "none").ids) == 0

    @pytest.mark.parametrize("dimensions", [2, 100, 256, 4096])
    def test_any_width(self, sample: Sample, dimensions: int) -> None:
        vectors = like_embeddings(305, dimensions)
        sample.add(np.split(vectors[5:], 3))
        sample.settle()
        assert sample.recall(vectors[:5]) >= 0.98

    def test_identical_opposite_and_zero_vectors(self, sample: Sample) -> None:
        same, zero = QUERIES[0], np.zeros(384, np.float32)
        sample.add([np.array([-same, zero, same])], "odd")
        sample.add([np.tile(QUERIES[1], (300, 1))])
        sample.settle()
        assert sample.search(same, "odd").scores == pytest.approx([1, 0, -1], abs=1e-5)
        assert sample.search(QUERIES[1]).scores == pytest.approx([1] * 10, abs=1e-5)
        assert sample.search(zero).scores.tolist() == [0] * 10

    def test_gives_the_vectors_of_any_chunks(self, sample: Sample) -> None:
        files = files_of(20)
        first, second = (pk << ORDINAL_BITS for pk in sample.add(files))
        found = sample.view().vectors().vectors(np.array([second + 3, first]))
        assert np.array_equal(found, [files[1][3], files[0][0]])

    def test_stores_are_apart(self, new_sample: Callable[[], Sample]) -> None:
        one, other = new_sample(), new_sample()
        for seed, sample in enumerate([one, other, one, other]):
            sample.add(files_of(40, seed=seed))
        assert_exact(one)
        one.delete()
        assert_exact(other)

    def test_removed_files_are_never_returned(self, sample: Sample) -> None:
        sample.add(files_of(300))
        nearest = sample.add([np.tile(QUERIES[0], (400, 1))])
        sample.settle()
        assert sample.search(QUERIES[0]).scores[0] == pytest.approx(1)
        sample.remove(nearest)
        assert_exact(sample)
        sample.settle()
        assert_exact(sample)

    def test_finds_what_it_was_not_told_of(self, sample: Sample) -> None:
        sample.add(files_of(300))
        sample.settle()
        assert_exact(sample)
        sample.add([QUERIES[:1]], index=False)
        assert_exact(sample)

    def test_replay_after_a_crash_adds_nothing_twice(self, sample: Sample) -> None:
        sample.add(files_of(40))
        before = log.head(sample.generation.pk)
        sample.add([QUERIES[:3]], index=False)
        delta, index = delta_from(sample.generation.pk, before), sample.index()
        assert delta is not None
        catch_up(index)
        with index.lock():
            index.open()
            index.apply(delta)
        assert_exact(sample)

    def test_wiped_index_is_rebuilt(self, sample: Sample) -> None:
        sample.add(files_of(300))
        sample.settle()
        assert_exact(sample)
        sample.index().drop()
        assert_exact(sample)
        sample.add([QUERIES[:1]])
        sample.settle()
        indexes.close(sample.generation.pk)
        assert_exact(sample)

    def test_index_of_another_history_is_not_trusted(self, sample: Sample) -> None:
        """As after a restore: versions and keys are the same, the content is not."""
        files = files_of(200)
        last = sample.add(files)[-1]
        sample.settle()
        assert_exact(sample)
        farthest = int(np.argmin(files[-1] @ QUERIES[0]))
        files[-1][farthest] = QUERIES[0]
        Chunk.objects.filter(pk=(last << ORDINAL_BITS) + farthest).update(embedding=QUERIES[0])
        Change.objects.filter(generation=sample.generation).update(token="restored")
        Generation.objects.filter(pk=sample.generation.pk).update(token="restored")
        assert_exact(sample)
        sample.settle()
        assert_exact(sample)

    def test_searches_and_writers_at_once(self, sample: Sample) -> None:
        sample.add(files_of(300))

        def work(number: int) -> bool:
            try:
                (pk,) = sample.add([QUERIES[number : number + 1]])
                sample.settle()
                return bool(sample.search(QUERIES[number]).ids[0] == pk << ORDINAL_BITS)
            finally:
                connection.close()

        with ThreadPoolExecutor(4) as threads:
            assert all(list(threads.map(work, range(8))))


class TestProtocol:
    """The backend alone, since the server's code makes up for much that one can get wrong."""

    @pytest.fixture
    def backend(self) -> VectorBackend:
        if (backend := external_backend()) is None:
            pytest.skip("this backend is not a VectorBackend")
        return backend

    @pytest.fixture
    def spaces(self, backend: VectorBackend) -> Iterator[list[Space]]:
        spaces = [Space(new_generation_id(), width) for width in (8, 8, 4096)]
        yield spaces
        for space in spaces:
            backend.drop(space)

    @pytest.fixture
    def ranked(self, backend: VectorBackend, spaces: list[Space]) -> Callable[..., list[int]]:
        """Searches for a vector that is nearest to the first axis, then to the second..."""
        query = unit(np.arange(8, 0, -1, dtype=np.float32)[None])[0]

        def ranked(groups: Any = None, limit: int = 4096, space: Space = spaces[0]) -> list[int]:
            return list(backend.search(space, query, limit, groups))

        return ranked

    def test_new_space_is_empty(self, backend: Any, spaces: Any, ranked: Any) -> None:
        assert (backend.read_mark(spaces[0]), ranked()) == (None, [])
        backend.remove(spaces[0], [1])

    def test_ranks_by_inner_product_within_groups(
        self, backend: Any, spaces: Any, ranked: Any
    ) -> None:
        vectors = np.array([-AXES[0], AXES[1], AXES[0] * 0, AXES[0], AXES[7]])
        backend.add(spaces[0], [1, 2, 3, HUGE + 1, 5], [1, 1, 2, 2**42, 2], vectors)
        backend.write_mark(spaces[0], "a mark is no chunk")
        assert ranked() == [HUGE + 1, 2, 5, 3, 1]
        assert ranked(limit=2) == [HUGE + 1, 2]
        assert ranked([2], limit=1) == [5]
        assert ranked([2**42, 1]) == [HUGE + 1, 2, 1]
        assert ranked(list(range(2, 4098))) == [5, 3]

    def test_writes_can_be_repeated(self, backend: Any, spaces: Any, ranked: Any) -> None:
        backend.add(spaces[0], [1, 2, 3], [1, 1, 2], AXES[1:4])
        backend.add(spaces[0], [2], [1], AXES[:1])
        assert ranked() == [2, 1, 3]
        for _ in range(2):
            backend.remove(spaces[0], [1, 7])
            assert ranked() == [3]

    def test_spaces_may_share_ids(self, backend: Any, spaces: Any, ranked: Any) -> None:
        one, other, wide = spaces
        for space in spaces:
            backend.add(space, [1, 2], [1, 2], np.eye(2, space.dimensions, dtype=np.float32))
            backend.write_mark(space, "old")
            backend.write_mark(space, space.name.ljust(64, "x"))
        backend.remove(one, [1])
        assert (ranked(), ranked(space=other)) == ([2], [1, 2])
        backend.drop(one)
        assert (ranked(), ranked(space=other)) == ([], [1, 2])
        marks = [backend.read_mark(space) for space in spaces]
        assert marks == [None, other.name.ljust(64, "x"), wide.name.ljust(64, "x")]
        assert list(backend.search(wide, np.eye(2, 4096, dtype=np.float32)[1], 1, None)) == [2]
