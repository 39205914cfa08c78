import openai
import pytest

SMALL = {"type": "static", "static": {"max_chunk_size_tokens": 100, "chunk_overlap_tokens": 50}}
FILLER = "The committee met and approved the minutes. "


def names(hits):
    return [hit.filename for hit in hits]


@pytest.mark.parametrize(
    ("query", "filename"),
    [("Haus", "de.txt"), ("canción", "es.txt"), ("年假", "zh.txt"), ("war crimes", "en.txt")],
)
def test_one_store_holds_many_languages(store, ingest, find, query, filename):
    ingest(store, "Die Häuser sind alt und schön.", "de.txt")
    ingest(store, "Las canciones del verano.", "es.txt")
    ingest(store, "年假申请需要经理批准", "zh.txt")
    ingest(store, "A crime of the war.", "en.txt")
    assert names(find(store, query)) == [filename]


def test_a_passage_taken_for_another_language_gains_nothing(store, ingest, find):
    for number in range(4):
        ingest(store, f"Wing flutter tests, run {number}: flutter again.", "tests.txt")
    alone = find(store, "flutter")[0].score
    ingest(store, "Du Pont et al., flutter, de la Rue", "references.txt")
    best = find(store, "flutter")[0]
    assert (best.filename, best.score) == ("tests.txt", pytest.approx(alone, abs=0.05))


def test_an_identifier_beats_its_words(store, ingest, find):
    ingest(store, "The max retry count. Max retry count again.", "prose.txt")
    ingest(store, f"{FILLER} Set max_retry_count.", "exact.txt")
    assert names(find(store, "max_retry_count")) == ["exact.txt", "prose.txt"]


def test_a_good_match_in_a_tiny_store_beats_a_poor_one_in_a_larger(api, store, ingest, find):
    tiny = api.vector_stores.create()
    ingest(tiny, "Refunds take nine days.")
    for number in range(8):
        ingest(store, f"Note {number} of many.")
    ingest(store, "Parcels usually arrive early.")
    query = "do refunds usually take days"
    assert find(tiny, query)[0].score > max(0.45, 1.5 * find(store, query)[0].score)


def test_feedback_lifts_what_is_like_the_best_hit_but_not_a_poor_search(
    embedder, store, ingest, find
):
    embedder.vectors = {
        "good": [1, 0, 0, 0],
        "poor": [0.1, 0, 0, 1],
        "best": [0.8, 0.6, 0, 0],
        "unlike": [0.42, 0, 0.9, 0],
        "alike": [0.4, 0.9, 0, 0],
    }.get
    for text in ("best", "unlike", "alike"):
        ingest(store, text, f"{text}.txt")
    assert names(find(store, "good", "semantic")) == ["best.txt", "unlike.txt", "alike.txt"]
    assert names(find(store, "good")) == ["best.txt", "alike.txt", "unlike.txt"]
    assert find(store, "poor")[0].score < 0.05


def test_a_passage_found_twice_gives_way_to_another(store, ingest, find):
    ingest(store, f"{FILLER * 20}Zebra zebra. {FILLER * 20}", "twice.txt", chunking_strategy=SMALL)
    ingest(store, f"Zebra. {FILLER * 11}", "once.txt")
    hits = find(store, "zebra")
    assert names(hits) == ["twice.txt", "once.txt", "twice.txt"]
    assert find(store, "zebra", max_num_results=2) == hits[:2]
    assert find(store, "zebra", ranking_options={"score_threshold": hits[1].score}) == hits[:2]


@pytest.mark.parametrize("overlap", [0, 50])
@pytest.mark.parametrize("word", ["w0", "w200", "w399"])
def test_neighbors_widen_a_hit_to_a_longer_slice(api, store, ingest, find, overlap, word):
    text = " ".join(f"w{number}" for number in range(400))
    sizes = {**SMALL["static"], "chunk_overlap_tokens": overlap}
    ingest(store, "Another file.")
    ingest(store, text, chunking_strategy={"type": "static", "static": sizes})
    plain = find(store, word)[0]

    wide = api.vector_stores.search(store.id, query=word, extra_body={"neighbors": 1}).data[0]

    assert (wide.chunk_id, wide.score) == (plain.chunk_id, plain.score)
    assert wide.content[0].text == text[wide.start_char : wide.end_char]
    assert (wide.start_char < plain.start_char) == (plain.start_char > 0)
    assert (wide.end_char > plain.end_char) == (plain.end_char < len(text))


class TestReranking:
    @pytest.fixture(autouse=True)
    def two_files(self, store, ingest, reranker):
        ingest(store, "Refunds, refunds, refunds.", "loud.txt")
        ingest(store, "Refunds take nine days.", "right.txt")
        reranker.score = lambda query, text: 0.99 if "nine" in text else 0.1

    @pytest.mark.parametrize("ranker", [None, "auto", "neural"])
    def test_it_chooses_among_more_hits_than_were_asked_for(self, store, find, reranker, ranker):
        options = {"ranker": ranker, "score_threshold": 0.95}
        (hit,) = find(store, "refunds", max_num_results=1, ranking_options=options)
        assert (hit.filename, hit.score) == ("right.txt", 0.99)
        assert reranker.requests[0]["model"] == "judge"

    def test_none_skips_it(self, store, find, reranker):
        assert find(store, "refunds", ranking_options={"ranker": "none"})[0].filename == "loud.txt"
        assert reranker.requests == []

    def test_logits_become_scores(self, store, find, reranker):
        reranker.score = lambda query, text: 0 if "nine" in text else -2000
        assert [hit.score for hit in find(store, "nine")] == [0.5]  # though 0 is within 0..1
        assert [hit.score for hit in find(store, "refunds")] == [0.5, 0]

    def test_it_reads_the_end_of_a_long_hit(self, store, ingest, find, reranker):
        ingest(store, f"Refunds. {FILLER * 90} Zebra.", "long.txt")
        reranker.score = lambda query, text: float("Zebra." in text.split()[:400])
        assert find(store, "refunds")[0].filename == "long.txt"

    @pytest.mark.parametrize("fault", [{"down": True}, {"mangle": lambda results: results[1:]}])
    def test_a_failure_is_an_error(self, store, find, reranker, fault):
        vars(reranker).update(fault)
        with pytest.raises(openai.InternalServerError, match="The reranker"):
            find(store, "refunds")
