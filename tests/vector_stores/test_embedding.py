import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic.core.errors import ApiError
from tests.support.embedder import refusal
from vector_stores.embedding import (
    EmbedderDown,
    EmbeddingRefused,
    configured_identity,
    embedder_for,
    endpoint,
    remote,
)
from vector_stores.embedding.windows import Window
from vector_stores.tokens import count_tokens

NOTES = [f"note {number}" for number in range(100)]
LONG = "filler " * 700 + "zebra " * 60


def client():
    return embedder_for(configured_identity())


def expected(embedder, texts):
    vectors = np.array([embedder.vector(text) for text in texts])
    return pytest.approx(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), abs=1e-6)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(remote, "FOR_DOCUMENTS", endpoint.Patience(0.5, (0.001,) * 3, 60))


@pytest.mark.parametrize("base64", [True, False])
def test_vectors_are_paired_by_index(embedder, base64):
    embedder.base64, embedder.mangle = base64, lambda data: data[::-1]
    assert client().embed_documents(NOTES) == expected(embedder, NOTES)


@pytest.mark.parametrize("limit", [1, 10])
def test_batches_shrink_to_the_servers_limit(embedder, limit):
    embedder.max_inputs = limit
    assert client().embed_documents(NOTES) == expected(embedder, NOTES)
    embedder.requests.clear()
    client().embed_documents(NOTES)
    assert limit // 2 < max(map(len, embedder.requests)) <= limit


def test_retry_after_is_honoured(embedder):
    embedder.script = [refusal(429, "Slow down.", {"Retry-After": "1"})]
    started = time.monotonic()
    assert client().embed_documents(["a"]) == expected(embedder, ["a"])
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 503])
def test_a_server_that_takes_nothing_is_down(embedder, status):
    embedder.script = [refusal(status, "No such model.") for _ in range(50)]
    with pytest.raises(EmbedderDown, match=str(status)):
        client().embed_documents(["a"])
    assert len(embedder.requests) <= 6


def test_a_timeout_is_an_outage_and_shrinks_batches(embedder):
    embedder.delay = 0.7
    with pytest.raises(EmbedderDown, match="in time"):
        client().embed_documents(NOTES[:32])
    embedder.delay = 0
    client().embed_documents(NOTES[:32])
    assert list(map(len, embedder.requests)) == [32, 16, 16]


def test_a_poison_text_is_refused_and_leaves_batches_whole(embedder):
    embedder.poison = "note 7"
    with pytest.raises(EmbeddingRefused, match="cannot be embedded"):
        client().embed_documents(NOTES[:32])
    client().embed_documents(NOTES[10:42])
    assert len(embedder.requests[-1]) == 32


@pytest.mark.parametrize(
    "last",
    [None, [1.0], [], [None] * 64, [1e300] * 64, [[1.0] * 64], "AAA", {"a": 1}, ["x"] * 64],
)
def test_a_wrong_reply_is_refused(embedder, last):
    tail = [] if last is None else [{"index": 1, "embedding": last}]
    embedder.mangle = lambda data: data[:1] + tail
    with pytest.raises(EmbeddingRefused):
        client().embed_documents(["a", "b"])


def test_zero_and_huge_vectors_stay_finite(embedder):
    embedder.vectors = {"zero": [0, 0], "huge": [3e38, 0]}.get
    assert client().embed_queries(["zero", "huge"]).tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("side", ["embed_documents", "embed_queries"])
@pytest.mark.parametrize("truncates", [True, False])
@pytest.mark.parametrize("window", [40, 512])
def test_the_end_of_a_long_text_is_embedded(embedder, side, truncates, window):
    embedder.max_tokens, embedder.truncates = window, truncates
    (vector,) = getattr(client(), side)([LONG])
    assert vector @ embedder.vector("zebra") > 0.05
    embedder.requests.clear()
    getattr(client(), side)([LONG])
    assert max(len(text.split()) for text in embedder.texts) <= window
    assert sorted(" ".join(embedder.texts).split()) == LONG.split()


def test_a_big_window_costs_one_probe(embedder):
    for _ in range(3):
        client().embed_documents([LONG])
    assert len(embedder.texts) == 2 + 3
    assert embedder.texts[2:] == [LONG] * 3


def test_a_configured_window_needs_no_probe_and_survives_being_too_big(embedder, configure):
    configure("file_search", embedding_max_tokens=8192)
    embedder.max_tokens = 300
    (vector,) = client().embed_documents([LONG])
    assert embedder.texts[0] == LONG
    assert vector @ embedder.vector("zebra") > 0.05


@given(st.text(min_size=1, max_size=60), st.integers(1, 30))
def test_windows_fit_and_lose_nothing(text, repeats):
    (windows,) = Window(32).split([text * repeats], "", None)
    assert all(count_tokens(window) <= 32 for window in windows)
    assert "".join("".join(windows).split()) == "".join((text * repeats).split())


def test_each_side_and_each_window_gets_its_prefix(embedder, configure):
    configure("file_search", query_prefix="query: ", document_prefix="passage: ")
    embedder.max_tokens = 200
    client().embed_documents([LONG])
    assert all(text.startswith("passage: ") for text in embedder.texts)
    client().embed_queries(["zebra"])
    assert embedder.requests[-1] == ["query: zebra"]


def test_callers_share_the_concurrency_limit_but_queries_do_not(embedder, configure):
    configure("file_search", embedding_concurrency=2)
    embedder.delay = 0.1
    with ThreadPoolExecutor(3) as threads:
        jobs = [threads.submit(client().embed_documents, NOTES) for _ in range(3)]
        while len(embedder.requests) < 4:
            time.sleep(0.005)
        assert embedder.most_at_once == 2
        client().embed_queries(["now"])
    assert all(len(job.result()) == 100 for job in jobs)
    assert embedder.most_at_once == 3


def test_a_store_is_served_only_where_the_settings_point(embedder, configure):
    old, embedder.key = configured_identity(), "old-key"
    configure("file_search", embedding_base_url=f"{embedder.url}/new", embedding_api_key="new")
    with pytest.raises(ApiError, match="agentic reingest"):
        embedder_for(old)
    configure("file_search", previous_embedding_base_url=embedder.url, previous_api_key="old-key")
    assert embedder_for(old).embed_queries(["a"]) == expected(embedder, ["a"])
