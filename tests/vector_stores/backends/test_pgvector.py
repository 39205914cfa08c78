import numpy as np
import pytest

from vector_stores.models import CodeSegment
from vector_stores.search import indexes
from vector_stores.search.backends import pgvector, segments, stored, upkeep
from vector_stores.search.backends.contract.sample import Sample
from vector_stores.search.backends.contract.suite import QUERIES, assert_exact, files_of
from vector_stores.search.backends.lease import Lease


@pytest.fixture
def sample(use_backend, monkeypatch):
    use_backend("pgvector")
    monkeypatch.setattr(pgvector, "RECHECK_SECONDS", 0)
    return Sample()


@pytest.fixture
def scored(monkeypatch):
    """How many chunks each search has had the database score."""
    counts, nearest = [], stored.nearest
    monkeypatch.setattr(
        stored, "nearest", lambda v, ids, n: counts.append(len(ids)) or nearest(v, ids, n)
    )
    return counts


def sizes(sample):
    return [span.chunk_count for span in segments.chain(sample.generation.pk)]


def test_large_store_is_indexed_in_the_background(sample, scored):
    keeper = upkeep.Upkeep()
    keeper.step()
    sample.add(files_of(200))
    keeper.step()
    assert sizes(sample) == []
    sample.add(files_of(2800, 100, seed=1))
    assert_exact(sample)
    keeper.step()
    assert_exact(sample)
    assert sizes(sample) == [3000]
    assert scored[0] == 3000 and scored[1] < 150


def test_segments_stay_few_and_bounded(sample, monkeypatch):
    monkeypatch.setattr(segments, "MAX_FLOATS", 384 * 1000)
    for seed in range(20):
        sample.add(files_of(100, 100, seed))
        sample.settle()
    sample.add(files_of(2500, 2500, seed=20))  # one file over several segments
    sample.settle()
    assert (sum(sizes(sample)), max(sizes(sample))) == (4500, 1000)
    assert len(sizes(sample)) == CodeSegment.objects.count() <= 8
    assert sample.recall(QUERIES) >= 0.98


def test_codes_of_removed_files_are_dropped(sample):
    files = sample.add([*files_of(600, 100), QUERIES[:1]])
    sample.settle()
    for removed, left in [(files[:4], 201), (files[4:6], 1), (files[6:], 0)]:
        assert_exact(sample)
        sample.remove(removed)
        sample.settle()
        assert sizes(sample) == [left]
    sample.add(files_of(20))
    assert_exact(sample)
    sample.delete()
    assert not CodeSegment.objects.exists()


def test_narrow_filter_is_applied_to_the_codes(sample, scored):
    sample.add(files_of(3000, 100))
    sample.add([-rows for rows in files_of(400, 100, seed=1)], "far")
    sample.settle()
    assert sample.recall(QUERIES, "far") >= 0.98
    assert max(scored) < 150


def test_lost_segment_is_made_again(sample):
    for seed, chunks in enumerate([900, 300]):
        sample.add(files_of(chunks, 100, seed))
        sample.settle()
    CodeSegment.objects.get(after_key=0).delete()
    indexes.close(sample.generation.pk)
    assert_exact(sample)
    sample.settle()
    assert (sizes(sample), CodeSegment.objects.count()) == ([1200], 1)


def test_one_worker_at_a_time_encodes(sample):
    sample.add([np.tile(QUERIES, (30, 1))])
    with Lease(f"{sample.generation.pk} pgvector"):
        sample.settle()
        assert sizes(sample) == []
    sample.settle()
    assert sizes(sample) == [300]
