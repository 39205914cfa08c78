from tests.benchmarks import calls
from tests.benchmarks.servers import Server
from tests.support import retrieval_sets
from tests.support.contract import needs_shared
from vector_stores.evaluation import runs
from vector_stores.evaluation.metrics import Found
from vector_stores.evaluation.questions import Question


@needs_shared
def test_keyword_search_on_scifact(server_url, api_key, store, worker):
    server = Server("ours", f"{server_url}/v1", api_key)
    file_ids = calls.upload_all(server, retrieval_sets.files("scifact"))
    for start in range(0, len(file_ids), 2000):
        calls.ingest_batch(server, store.id, file_ids[start : start + 2000])

    with server.connect() as api:

        def find(query):
            hits = calls.search(api, store.id, query, "keyword", least=0)
            return [Found(hit["filename"], "") for hit in hits]

        figures = runs.run(map(Question.parse, retrieval_sets.questions("scifact")), find, worst=0)

    assert figures["ndcg_at_10"] >= 0.68
