import gzip
import threading
import time

import openai
import pytest
from werkzeug.wrappers import Response

from agentic.core.http import UpstreamError
from agentic.core.keys import create_key
from tests.support.chat import cite
from tests.support.embedder import refusal, reply
from tests.support.remote import hit
from vector_stores.search.remote import health
from vector_stores.search.remote.budget import Budget
from vector_stores.search.remote.call import client

WEIGHTS = {"hybrid_search": {"embedding_weight": 3, "text_weight": 1}}


def results(response):
    return response.output[0].results


def test_one_call_searches_both_and_a_continuation_cites_the_remote(
    api, remote, store, ingest, ask, chat
):
    local = ingest(store, "Refunds take nine days.")
    attributes = {"file_id": "file-real", "document_id": "7", "chunk_id": "c", "team": "a"}
    remote.answer = lambda *_: [hit("Refunds go to the card.", 3.5, "7", attributes=attributes)]
    response = ask([store.id, "vs_far"])
    found = {result.file_id: result for result in results(response)}
    assert found.keys() == {local.id, "file-real"}
    assert found["file-real"].attributes == {"team": "a"}
    assert all(0 <= result.score <= 1 for result in found.values())

    chat.script = ["To the card.【file-real】"]
    later = api.responses.create(model="scripted", input="Where?", previous_response_id=response.id)
    [citation] = later.output[-1].content[0].annotations
    assert (citation.file_id, citation.filename) == ("file-real", "far.txt")


def test_options_travel_and_the_id_is_one_segment(remote, ask):
    filters = {"type": "eq", "key": "team", "value": "a"}
    ranking = {"ranker": "auto", "score_threshold": 0.2}
    ask(["a/../b?c#d é"], filters=filters, ranking_options=ranking, max_num_results=3)
    [(path, body, _)] = remote.requests
    assert path == "/v1/vector_stores/a%2F..%2Fb%3Fc%23d%20%C3%A9/search"
    assert body == {
        "query": "refunds",
        "max_num_results": 3,
        "rewrite_query": False,
        "filters": filters,
        "ranking_options": ranking,
    }


@pytest.mark.parametrize("store_id", ["", ".", "..", "x" * 257])
def test_unusable_id_is_refused(remote, ask, store_id):
    with pytest.raises(openai.BadRequestError):
        ask([store_id])
    assert not remote.requests


def test_nothing_is_sent_that_should_stay(api, remote, ask, stranger):
    theirs = stranger.vector_stores.create()
    for action in (
        lambda: ask([theirs.id]),
        lambda: ask(["vs_far"], client=stranger),
        lambda: api.vector_stores.search("vs_far", query="refunds"),
    ):
        with pytest.raises(openai.NotFoundError):
            action()
    assert not remote.requests


def test_hybrid_weights_need_the_setting_and_are_translated(remote, ask, configure):
    with pytest.raises(openai.BadRequestError) as caught:
        ask(["vs_far"], ranking_options=WEIGHTS)
    assert caught.value.param == "tools[0].ranking_options.hybrid_search"
    configure("remote", supports_hybrid=True)
    ask(["vs_far"], ranking_options=WEIGHTS)
    body = remote.requests[0][1]
    assert body["search_mode"] == "hybrid"
    assert body["ranking_options"] == {"ranker": "weighted", "alpha": 0.75}


def test_only_listed_headers_go_out_and_no_secret_comes_back(remote, ask, configure, caplog):
    configure("remote", api_key="remote-secret", forward_headers=["X-Tenant"])
    remote.answer = lambda *_: refusal(500, "Bearer remote-secret for tenant-secret")
    with pytest.raises(openai.InternalServerError) as caught:
        ask(["vs_far"], headers={"X-Tenant": "tenant-secret", "Cookie": "a=b"})
    headers = remote.requests[0][2]
    assert headers["Authorization"] == "Bearer remote-secret"
    assert (headers["X-Tenant"], headers.get("Cookie")) == ("tenant-secret", None)
    assert "vs_far" in caught.value.message
    assert "-secret" not in caught.value.message + caplog.text


def test_cap_makes_the_call_incomplete_and_eight_run_at_a_time(remote, ask):
    together = threading.Barrier(8, timeout=20)

    def answer(store_id, body):
        together.wait()
        return [hit(store_id, int(store_id) / 100, f"file-{store_id}"), hit("the same", 0.9)]

    remote.answer = answer
    response = ask([str(n) for n in range(33)], ["one", "two"], max_num_results=3)
    assert (len(remote.requests), remote.most_at_once) == (64, 8)
    assert response.output[0].status == "incomplete"
    assert [(r.text, r.score) for r in results(response)] == [
        ("the same", 0.9),
        ("32", 0.32),
        ("31", 0.31),
    ]


def trickle():
    for _ in range(100):
        time.sleep(0.05)
        yield b" "


FAULTS = {
    "answered 500": lambda: refusal(500, "Broken."),
    "answered 404": lambda: refusal(404, "No such store."),
    "answered 307": lambda: Response(
        status=307, headers={"Location": "/v1/vector_stores/ok/search"}
    ),
    "not JSON": lambda: Response(b'{"data": [{"score": NaN}]}'),
    "malformed reply: data": lambda: reply({"results": []}),
    r"malformed reply: data\[0\].score": lambda: [hit("text", None)],
    "broke off": lambda: Response(
        iter([b'{"data": []}']), headers={"Content-Length": "99", "Connection": "close"}
    ),
    "over 10,485,760 bytes": lambda: Response(
        gzip.compress(b'{"data": []}' + b" " * 11_000_000), headers={"Content-Encoding": "gzip"}
    ),
    "in time": lambda: Response(trickle()),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_failed_search_is_rejected_or_leaves_the_call_incomplete(remote, ask, configure, fault):
    configure("remote", timeout_ms=1000 if fault == "in time" else 30_000)
    remote.answer = lambda store_id, _: [hit("fine", 0.5)] if store_id == "ok" else FAULTS[fault]()
    with pytest.raises(openai.InternalServerError, match=fault) as caught:
        ask(["bad"])
    assert (caught.value.status_code, len(remote.requests)) == (502, 1)

    configure("remote", on_error="ignore")
    call = ask(["bad", "ok"]).output[0]
    assert (call.status, [result.text for result in call.results]) == ("incomplete", ["fine"])


def test_replies_share_a_budget_without_failing(remote, ask, configure):
    configure("remote", max_response_bytes=1_000_000, max_total_response_bytes=1_200_000)
    remote.answer = lambda *_: reply({"data": [hit("fine", 0.5)], "padding": "x" * 900_000})
    assert ask([str(n) for n in range(16)]).output[0].status == "completed"
    assert client().budget.in_use == 0


def test_budget_keeps_room_for_the_first_reply():
    budget = Budget(total=15, each=10)
    now = time.monotonic()
    with budget.reply(now) as first, budget.reply(now) as second:
        assert [first(1), second(5), second(1), first(9)] == [True, True, False, True]
        assert budget.in_use == 15


@pytest.mark.parametrize("scale", [0.03, 0.9, 40])
@pytest.mark.parametrize("better", ["local", "remote"])
def test_good_hits_come_first_whatever_the_remote_scale(remote, store, ingest, ask, scale, better):
    good = [f"Refunds of deposits take {n} days." for n in range(2)]
    poor = [f"Parking lot {n} is shut for days." for n in range(6)]
    local, far = (good, poor) if better == "local" else (poor, good)
    for text in local:
        ingest(store, text)
    remote.answer = lambda *_: [
        hit(t, scale / (1 + n / 60), f"file-{n}") for n, t in enumerate(far)
    ]
    found = results(ask([store.id, "vs_far"], ["days for deposit refunds"], max_num_results=4))
    assert {result.text for result in found[:2]} == set(good)
    scores = [result.score for result in found]
    assert scores == sorted(scores, reverse=True) and 0 <= scores[-1] <= scores[0] <= 1


def test_remote_hit_that_matches_by_meaning_alone_keeps_a_place(remote, store, ingest, ask, chat):
    for n in range(5):
        ingest(store, f"Refunds, part {n}.")
    remote.answer = lambda *_: [hit("You get your money back.", 0.016)]
    chat.default = cite("Yes.")
    assert results(ask([store.id, "vs_far"], max_num_results=3))[-1].file_id == "file-far"


def test_health(remote, configure):
    assert "Answers" in health()
    configure("remote", base_url=None)
    assert health() is None


def test_remote_that_lets_its_key_only_search_is_healthy(configure, server_url, project):
    key = create_key(project=project, name="far", search_only=True)[1]
    configure("remote", base_url=f"{server_url}/v1", allow_private_url=True, api_key=key)
    assert "Answers" in health()
    configure("remote", api_key="wrong")
    with pytest.raises(UpstreamError, match="401"):
        health()


def test_no_reported_score_is_below_the_threshold(remote, ask):
    remote.answer = lambda *_: [hit(str(score), score) for score in (3.0, 0.7, 0.5)]
    found = results(ask(["vs_far"], ranking_options={"score_threshold": 0.6}))
    assert [result.text for result in found] == ["3.0", "0.7"]
    assert 1 >= found[0].score > found[1].score >= 0.6
