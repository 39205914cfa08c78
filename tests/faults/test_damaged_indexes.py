"""Index files that go bad under a process that has them open."""

import errno
import os

import openai
import pytest

from tests.support.stores import file_ids
from vector_stores.search import folders, indexes
from vector_stores.search.keyword import KeywordIndex


@pytest.fixture
def searched(api, store, upload, step, monkeypatch):
    """Returns a search that should find the store's one file, and has just done so."""
    monkeypatch.setattr(indexes, "TRUSTED_SECONDS", 0)
    file = upload("Refunds take nine days.")
    api.vector_stores.files.create(store.id, file_id=file.id)
    step()

    def finds_it():
        return file_ids(api.vector_stores.search(store.id, query="refunds")) == [file.id]

    assert finds_it()
    return finds_it


def newest(pattern):
    return max(folders.root().glob(f"*/keyword/{pattern}"), key=lambda path: path.stat().st_mtime)


@pytest.mark.parametrize("suffix", ["idx", "term", "fast", "fieldnorm"])
def test_a_mapped_file_that_is_cut_short_is_rebuilt(searched, suffix):
    cut = newest(f"*/*.{suffix}")
    os.truncate(cut, 1)
    assert searched()
    assert not cut.exists()


def test_a_search_that_trips_over_damage_starts_again(searched, monkeypatch):
    monkeypatch.setattr(indexes, "TRUSTED_SECONDS", 3600)
    assert searched()
    os.truncate(newest("*/*.idx"), 1)  # at which tantivy panics
    assert searched()


@pytest.mark.parametrize(
    "error",
    [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), ValueError(os.strerror(errno.ENOSPC))],
)
def test_a_full_disk_gives_503_until_there_is_room(searched, monkeypatch, error):
    def write(*_):
        raise error

    newest("state.json").unlink()
    with monkeypatch.context() as full:
        full.setattr(KeywordIndex, "write", write)
        with pytest.raises(openai.APIStatusError, match="disk is full") as refusal:
            searched()
    assert refusal.value.status_code == 503
    assert searched()
