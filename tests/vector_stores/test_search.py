import math

import numpy as np
import openai
import pytest

from tests.support.stores import MODES, file_ids, static
from vector_stores.search import filters, hits


def eq(key, value, type="eq"):
    return {"type": type, "key": key, "value": value}


def test_any_word_matches_and_more_rank_higher(store, ingest, find):
    one, both = ingest(store, "Parcels take longer."), ingest(store, "Refunds take nine days")
    ingest(store, "Parking is free.")
    assert file_ids(find(store, "how long do refunds usually take")) == [both.id, one.id]


def test_text_without_spaces_is_found(store, ingest, find):
    file = ingest(store, "年假申请需要经理批准")
    assert file_ids(find(store, "年假")) == [file.id]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("query", ["--", 'title:"a (b', "refunds AND NOT *"])
def test_query_is_only_text(embedder, store, ingest, find, mode, query):
    ingest(store, "Refunds take nine days.")
    assert all(0 <= hit.score <= 1 for hit in find(store, query, mode))


@pytest.mark.parametrize("mode", MODES)
def test_empty_store_has_no_hits(embedder, store, find, mode):
    assert find(store, "refunds", mode) == []


def test_list_of_queries_gives_each_chunk_its_best_score(api, store, ingest, find):
    ingest(store, "Refunds take nine days.")
    ingest(store, "Parking is free.")
    queries = ["refunds parking", "refunds", "free parking"]
    page = api.vector_stores.search(store.id, query=queries)
    best = {}
    for hit in (hit for query in queries for hit in find(store, query)):
        best[hit.file_id] = max(hit.score, best.get(hit.file_id, 0))
    assert page.search_query == queries
    assert [(h.file_id, h.score) for h in page.data] == sorted(best.items(), key=lambda p: -p[1])


@pytest.mark.parametrize("mode", MODES)
def test_scores_are_absolute_and_the_threshold_is_inclusive(embedder, store, ingest, find, mode):
    for text in ("refunds take nine days", "refunds " * 500, "refunds and other matters of money"):
        ingest(store, text)
    found = find(store, "refunds take days", mode)
    assert all(math.isfinite(hit.score) and 0 <= hit.score <= 1 for hit in found)
    assert find(store, "refunds take days", mode, max_num_results=1) == found[:1]
    ranking = {"score_threshold": found[1].score}
    assert find(store, "refunds take days", mode, ranking_options=ranking) == found[:2]


def test_identical_opposite_and_zero_vectors(embedder, store, ingest, find):
    signs = {"same": 1, "opposite": -1, "zero": 0}
    embedder.vectors = lambda text: np.full(64, signs.get(text, 1), np.float32)
    ids = [ingest(store, text).id for text in signs]
    scores = {hit.file_id: hit.score for hit in find(store, "same", "semantic")}
    assert [scores[file_id] for file_id in ids] == pytest.approx([1, 0, 0], abs=1e-3)
    assert [hit.score for hit in find(store, "zero", "semantic")] == [0, 0, 0]


@pytest.mark.parametrize("dimensions", [3072, 4096])
def test_wide_embeddings(embedder, store, ingest, find, dimensions):
    embedder.dimensions = dimensions
    file = ingest(store, "Refunds take nine days.")
    ingest(store, "Parking is free.")
    assert find(store, "refunds", "semantic")[0].file_id == file.id


def test_weights_choose_the_side(embedder, store, ingest, find):
    ingest(store, "Refunds take nine days.")

    def score(mode=None, **ranking):
        return find(store, "refunds days now", mode, ranking_options=ranking)[0].score

    assert score(hybrid_search={"embedding_weight": 0, "text_weight": 2}) == score("keyword")
    assert score("hybrid", ranker="weighted", alpha=1) == score("vector") != score("keyword")
    assert score(hybrid_search={"embedding_weight": 3, "text_weight": 3}) == score()


@pytest.mark.parametrize("mode", MODES)
def test_filter_applies_before_the_limit(embedder, store, ingest, find, mode):
    ingest(store, "refunds " * 20_000, chunking_strategy=static(100, 50), attributes={"far": False})
    far = [ingest(store, f"refunds {n} a b c d e f", attributes={"far": True}) for n in range(12)]
    found = find(store, "refunds", mode, filters=eq("far", True))
    assert len(found) == 10 and set(file_ids(found)) < {file.id for file in far}


def test_search_that_a_deletion_overtakes_is_still_full(api, store, ingest, find, monkeypatch):
    gone, kept = ingest(store, "refunds refunds"), ingest(store, "refunds and other things")
    load = hits.load

    def late(*args):
        monkeypatch.setattr(hits, "load", load)
        api.files.delete(gone.id)
        return load(*args)

    monkeypatch.setattr(hits, "load", late)
    assert file_ids(find(store, "refunds", max_num_results=1)) == [kept.id]


def test_store_whose_embedder_is_no_longer_named(embedder, store, ingest, find, configure):
    ingest(store, "Refunds take nine days.")
    configure("file_search", embedding_base_url=None, embedding_model=None)
    assert find(store, "refunds", "keyword")
    for action in (lambda: find(store, "refunds"), lambda: ingest(store, "more")):
        with pytest.raises(openai.APIStatusError, match="agentic reingest"):
            action()


def nested(depth):
    return eq("a", 1) if depth == 1 else {"type": "and", "filters": [nested(depth - 1)]}


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"query": ""}, "query"),
        ({"query": []}, "query"),
        ({"query": None}, "query"),
        ({"query": ["a", 5]}, "query[1]"),
        ({"query": "x" * 8193}, "query"),
        ({"query": ["x"] * 65}, "query"),
        ({"query": "a\0"}, "query"),
        ({"max_num_results": 51}, "max_num_results"),
        ({"max_num_results": True}, "max_num_results"),
        ({"rewrite_query": True}, "rewrite_query"),
        ({"search_mode": "semantic"}, "search_mode"),
        ({"ranking_options": {"ranker": "rrf"}}, "ranking_options.ranker"),
        ({"ranking_options": {"ranker": "neural"}}, "ranking_options.ranker"),
        ({"ranking_options": {"impact_factor": 60}}, "ranking_options.impact_factor"),
        (
            {"ranking_options": {"hybrid_search": {"embedding_weight": 1, "text_weight": 1}}},
            "ranking_options.hybrid_search",
        ),
        ({"filters": {"type": "and", "filters": []}}, "filters.filters"),
        ({"filters": {"type": "or", "filters": [eq("a", [1])]}}, "filters.filters[0].value"),
        ({"filters": eq("a", 1, "in")}, "filters.value"),
        ({"filters": eq("a", 1, ["like"])}, "filters.type"),
        ({"filters": nested(filters.MAX_DEPTH + 1)}, "filters"),
        ({"filters": {"type": "or", "filters": [eq("a", 1)] * filters.MAX_FILTERS}}, "filters"),
        ({"filters": eq("a", [1] * (filters.MAX_VALUES + 1), "in")}, "filters"),
    ],
)
def test_bad_search_names_the_parameter(api, store, body, param):
    with pytest.raises(openai.BadRequestError) as caught:
        api.post(f"/vector_stores/{store.id}/search", body={"query": "a"} | body, cast_to=object)
    assert caught.value.param == param
