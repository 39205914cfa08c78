import json
import shlex

import pytest

from responses_api.models import StoredResponse
from tests.console.helpers import PLAYGROUND, RESPONSES
from tests.support.chat import cite, search
from tests.support.raw import send
from tests.support.stores import MODES, static
from vector_stores import activity


@pytest.fixture
def column(console, store):
    def column(mode="keyword", q="refunds", **fields):
        return console.open(f"{PLAYGROUND}search/{mode}/", store=store.id, q=q, **fields)

    return column


@pytest.mark.parametrize("mode", MODES)
def test_a_column_shows_what_its_curl_returns(
    embedder, column, store, add, api_key, server_url, mode
):
    add(store, "Refunded orders take nine days.", "a.txt")
    add(store, "Refunds, refunds and more refunds.", "b.txt")

    page = column(mode, "it's $(refunds)")

    command = shlex.split(page.tree.css_first("pre").text().replace("\\\n", ""))
    path = command[1].removeprefix("http://testserver")
    reply = send(
        server_url, "POST", path, command[-1], headers={"Authorization": f"Bearer {api_key}"}
    )
    hits = json.loads(reply.data)["data"]
    assert page.texts(".hit-head a") == [hit["filename"] for hit in hits]
    assert [float(score) for score in page.texts(".score")] == [
        pytest.approx(hit["score"], abs=0.001) for hit in hits
    ]
    parts = {text.split()[0] for text in page.texts(".part")}
    assert parts == ({"keyword", "semantic"} if mode == "hybrid" else {mode})
    assert {"Refunded", "refunds"} <= set(page.texts("mark"))


@pytest.mark.parametrize(
    ("op", "value", "expected"),
    [("gte", "2021", ["new"]), ("eq", '"2020"', ["text"]), ("in", "2020, 2026", ["new", "old"])],
)
def test_conditions_become_filters(column, store, add, op, value, expected):
    for name, year in {"old": 2020, "new": 2026, "text": "2020"}.items():
        add(store, "Refunds.", name, attributes={"year": year})
    assert sorted(column(key="year", op=op, value=value).texts(".hit-head a")) == expected


def test_faults_are_named_in_the_column(column):
    assert "filters.type" in column(filters='{"type": "near"}').texts(".notice.bad")[0]
    assert "Results" in column(limit=99).texts(".notice.bad")[0]
    assert "no embeddings" in column("semantic").text


def test_a_citation_opens_its_passage(console, chat, store, add):
    filler = "Nothing of note happens on this line.\n" * 400
    add(store, f"{filler}Refunds take nine days.\n{filler}", chunking_strategy=static(100))
    chat.script = [search("refunds"), cite("Nine days.")]

    answer = console.submit(f"{PLAYGROUND}ask/", store=store.id, q="How long?")

    assert answer.texts(".answer") == ["Nine days.1"]
    passage = console.open(answer.link("a.cite"))
    assert "Refunds take nine days." in " ".join(passage.texts(".selected"))
    assert passage.texts("mark") == ["Refunds"]

    stored = console.open(f"{RESPONSES}{StoredResponse.objects.get().pk}/change/")
    assert stored.texts(".search q") == ["refunds"]
    assert stored.link("a.cite") == answer.link("a.cite")


def test_a_response_outlives_its_file_and_can_be_deleted(console, api, chat, store, add):
    row = add(store, "Refunds take nine days.")
    link = console.submit(f"{PLAYGROUND}ask/", store=store.id, q="refunds").link("a.cite")
    api.files.delete(row.file_id)
    response_id = StoredResponse.objects.get().pk

    assert "nine days" not in console.open(f"{RESPONSES}{response_id}/change/").text
    assert "has left its store" in console.open(link).text
    console.operate(RESPONSES, response_id, "delete")
    assert not StoredResponse.objects.exists()


def test_asking_without_a_model_names_the_setting(console, store):
    assert "model.base_url" in console.submit(f"{PLAYGROUND}ask/", store=store.id, q="Why?").text


def test_a_viewer_does_not_put_off_an_expiry(staff, column, chat, store, add, monkeypatch):
    add(store, "Refunds take nine days.")
    touched = []
    monkeypatch.setattr(activity, "touch", lambda store_id, _: touched.append(store_id))
    viewer = staff(codename__startswith="view_")

    assert viewer.open(f"{PLAYGROUND}search/keyword/", store=store.id, q="refunds").texts("mark")
    assert viewer.submit(f"{PLAYGROUND}ask/", store=store.id, q="refunds").texts("a.cite")
    assert touched == []
    column()
    assert touched == [store.id]
