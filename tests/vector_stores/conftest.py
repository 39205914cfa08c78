import pytest

from tests.support.reranker import FakeReranker
from tests.support.servers import serving
from vector_stores.search import reranking


@pytest.fixture
def find(api):
    """`find(store, "query", mode="keyword", ...)` returns the hits."""

    def find(store, query, mode=None, **options):
        extra = {"search_mode": mode} if mode else None
        return api.vector_stores.search(store.id, query=query, extra_body=extra, **options).data

    return find


@pytest.fixture
def attach(api, upload):
    """Like `ingest`, but starts no worker."""

    def attach(store, content, filename="notes.txt", **options):
        file = upload(content, filename)
        return api.vector_stores.files.create(store.id, file_id=file.id, **options)

    return attach


@pytest.fixture
def refresh(api):
    return lambda file: api.vector_stores.files.retrieve(
        file.id, vector_store_id=file.vector_store_id
    )


@pytest.fixture
def reranker(configure):
    fake = FakeReranker()
    with serving(fake) as url:
        configure("file_search", rerank_base_url=f"{url}/v1", rerank_model="judge")
        yield fake
    reranking._sends_logits.clear()  # a later server may get the same port
