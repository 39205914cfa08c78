"""Backends in real processes."""

import os

import pytest

from tests.support.process import install, wait_until
from tests.support.stores import file_ids


def attach(api, store, text):
    file = api.files.create(file=("notes.txt", text.encode()), purpose="assistants")
    assert api.vector_stores.files.create(store.id, file_id=file.id).status == "completed"
    return file.id


def nearest(api, store, query):
    mode = {"search_mode": "semantic"}
    return file_ids(api.vector_stores.search(store.id, query=query, extra_body=mode))


@pytest.mark.parametrize("name", ["sqlite-vec", "milvus"])
def test_server_fills_a_new_backend_by_itself(use_backend, embedder, tmp_path, name):
    use_backend(name)
    model = {"file_search_embedding_base_url": embedder.url, "file_search_embedding_model": "fake"}
    with install(tmp_path, **model) as site:
        with site.serve() as server, server.client() as api:
            store = api.vector_stores.create()
            refunds = attach(api, store, "Refunds take nine days.")
        site.settings["file_search_vector_backend"] = name
        site.settings["file_search_milvus_uri"] = os.environ.get("TEST_MILVUS_URI")
        with site.serve() as server, server.client() as api:
            assert nearest(api, store, "refunds") == [refunds]
            wait_until(lambda: site.run("verify", check=False).returncode == 0)
            parking = attach(api, store, "Parking is free.")
            assert nearest(api, store, "parking") == [parking, refunds]
            api.files.delete(parking)
            assert nearest(api, store, "parking") == [refunds]
