"""`reingest` and `verify` with a backend outside the database."""

import pytest

from tests.support.commands import run
from tests.vector_stores.backends.conftest import MEMORY
from vector_stores.verification import indexes as index_checks


@pytest.fixture
def backend(embedder, store, attach, step, use_backend, monkeypatch):
    monkeypatch.setattr(index_checks, "GRACE_SECONDS", 0)
    attach(store, "Refunds take nine days.")
    step()
    embedder.requests.clear()
    return use_backend(MEMORY)


def held(backend):
    return sum(map(len, backend.chunks.values()))


def findings(store, *arguments):
    outcome = run("verify", "--json", *arguments, code=None)
    return [f["kind"] for f in outcome.json["findings"] if f["name"] == store.id]


@pytest.mark.parametrize("arguments", [[], ["--indexes-only"]])
def test_new_backend_is_filled_with_no_new_embeddings(embedder, store, backend, arguments):
    assert findings(store) == ["stale"]
    run("reingest", store.id, *arguments)
    assert held(backend) == 1 and embedder.requests == [] and findings(store) == []


def test_vectors_that_the_backend_lost(store, backend):
    run("reingest", store.id, "--indexes-only")
    backend.chunks.clear()
    assert findings(store, "--repair") == ["damaged"]
    assert held(backend) == 1 and findings(store) == []


def test_backend_that_is_down(store, backend, monkeypatch):
    monkeypatch.setattr(backend, "read_mark", lambda space: 1 / 0)
    assert findings(store) == ["unchecked"]
