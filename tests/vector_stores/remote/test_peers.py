"""Real servers at the other end: OGX, a second copy of this one, and Praxis as our client."""

import os

import pytest

from tests.support.contract import needs_shared
from tests.support.ogx import ogx
from tests.support.process import install

NEAR = ["Refunds take nine days.", "Parking is free on Sundays.", "Badges open the side door."]
FAR = ["Invoices are paid every Friday.", "Laptops are replaced after four years."]


def stock(client, texts):
    """A new store's ID, and each text's file ID."""
    store = client.vector_stores.create()
    ids = {}
    for n, text in enumerate(texts):
        ids[text] = client.files.create(file=(f"{n}.txt", text.encode()), purpose="assistants").id
        client.vector_stores.files.create_and_poll(
            ids[text], vector_store_id=store.id, attributes={"n": n}
        )
    return store.id, ids


def check_both_sides(api, far_client, ask, configure, options):
    configure(
        "remote",
        base_url=str(far_client.base_url),
        api_key=far_client.api_key,
        allow_private_url=True,
        supports_hybrid=True,
    )
    (near, near_ids), (far, far_ids) = stock(api, NEAR), stock(far_client, FAR)
    questions = {
        "how many days do refunds take": near_ids[NEAR[0]],
        "when are laptops replaced": far_ids[FAR[1]],
    }
    for tool in options:
        for question, file_id in questions.items():
            response = ask([near, far], [question], max_num_results=2, **tool)
            [citation] = response.output[-1].content[0].annotations
            assert response.output[0].results[0].file_id == citation.file_id == file_id
    only_first = {"type": "eq", "key": "n", "value": 0}
    found = ask([far], ["laptops and invoices"], filters=only_first).output[0].results
    assert [(r.file_id, r.filename, r.attributes) for r in found] == [
        (far_ids[FAR[0]], "0.txt", {"n": 0})
    ]
    return far


@needs_shared
@pytest.mark.skipif(not os.environ.get("TEST_MODELS"), reason="installs OGX: set TEST_MODELS=1")
def test_ogx(api, embedder, worker, ask, configure):
    weights = {"hybrid_search": {"embedding_weight": 1, "text_weight": 1}}
    options = [{}, {"ranking_options": weights}, {"search_mode": "hybrid"}]
    with ogx("sqlite-vec", embedder.url, "fake", embedder.dimensions) as far_client:
        check_both_sides(api, far_client, ask, configure, options)


def test_second_copy(api, worker, ask, configure, tmp_path):
    with install(tmp_path) as site, site.serve() as server:
        far = check_both_sides(api, server.client(), ask, configure, [{}])
        [direct] = server.client().vector_stores.search(far, query="laptops").data
        [relayed] = ask([far], ["laptops"]).output[0].results
        assert (relayed.score, relayed.chunk_id) == (direct.score, direct.chunk_id)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_num_results": 5, "filters": {"type": "eq", "key": "team", "value": "a"}},
        {"ranking_options": {"ranker": "default-2024-11-15", "score_threshold": 0.1}},
        {"search_mode": "hybrid", "ranking_options": {"ranker": "weighted", "alpha": 0.7}},
    ],
)
def test_requests_that_praxis_sends(api, embedder, store, ingest, options):
    file = ingest(store, NEAR[0], attributes={"team": "a"})
    body = {"query": "refunds", "rewrite_query": False, **options}
    [found] = api.post(f"/vector_stores/{store.id}/search", body=body, cast_to=object)["data"]
    assert (found["file_id"], found["filename"]) == (file.id, "notes.txt")
    assert found["content"] == [{"type": "text", "text": NEAR[0]}] and 0 < found["score"] <= 1
