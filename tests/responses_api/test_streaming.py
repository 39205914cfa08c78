import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from responses_api import streaming
from tests.responses_api.helpers import POLICY, check_events, kinds, tool_for
from tests.support.chat import FakeChat, Pause, search
from tests.support.process import install, wait_until
from tests.support.servers import serving

DELTA = "response.output_text.delta"


def test_the_order_of_events(ask, policy):
    assert [event.type.removeprefix("response.") for event in check_events(ask(stream=True))] == [
        *("created", "in_progress", "output_item.added", "file_search_call.in_progress"),
        *("file_search_call.searching", "file_search_call.completed", "output_item.done"),
        *("output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.annotation.added", "output_text.done", "content_part.done"),
        *("output_item.done", "completed"),
    ]


def test_the_sdk_follows_a_model_that_writes_searches_and_writes(api, chat, store, policy):
    thought = {"reasoning_content": "Hm."}
    chat.script = [[thought, "Looking.", *search("refunds")], list(f"Nine【{policy.id}】.")]
    with api.responses.stream(model="m", input="Refunds?", tools=[tool_for(store)]) as stream:
        deltas = [event.delta for event in stream if event.type == DELTA]
        final = stream.get_final_response()
    assert kinds(final) == ["reasoning", "message", "file_search_call", "message"]
    assert deltas == ["Looking.", *"Nine."]
    assert final.output[-1].content[0].annotations[0].index == 4


def test_a_client_can_leave_before_the_model_sends_headers(say, configure, monkeypatch):
    monkeypatch.setattr(streaming, "GRACE_SECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as model:
        configure("model", base_url=f"http://127.0.0.1:{model.getsockname()[1]}/v1")
        with say(stream=True) as stream:
            assert next(stream).type == "response.created"
        with model.accept()[0] as call:
            call.settimeout(30)
            assert b"Hello" in call.makefile("rb").read()  # which returns once we are hung up on


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """`agentic serve` in front of a scripted model."""
    model = FakeChat()
    with (
        serving(model) as url,
        install(tmp_path_factory.mktemp("serve"), model_base_url=f"{url}/v1") as site,
        site.serve() as server,
        server.client(timeout=60) as client,
    ):
        file = client.files.create(file=("policy.txt", POLICY.encode()), purpose="assistants")
        tools = [tool_for(client.vector_stores.create(file_ids=[file.id]))]

        def start():
            """A stream that has been read up to its first text."""
            stream = client.responses.create(model="m", input="refunds", tools=tools, stream=True)
            assert next(event for event in stream if event.type == DELTA).delta == "Nine"
            return stream

        yield model, server, start


def answer_with(model, *steps):
    model.hung_up.clear()
    model.default = lambda body: steps if len(body["messages"]) > 2 else search("refunds")


def test_text_is_forwarded_as_it_arrives(real):
    model, _, start = real
    answer_with(model, "Nine", pause := Pause(120), " days")
    with start() as stream:
        pause.over.set()
        assert list(stream)[-1].response.output_text == "Nine days"


@pytest.mark.parametrize(
    "rest", [[Pause(120)], [Pause(0.05), " more"] * 2000], ids=["mute", "busy"]
)
def test_a_client_that_leaves_stops_the_model(real, rest):
    model, _, start = real
    answer_with(model, "Nine", *rest)
    start().close()
    assert model.hung_up.wait(30)


def connections_in_use(server):
    if url := server.site.settings["database_url"]:
        with psycopg.connect(url) as connection:
            count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            return connection.execute(count).fetchone()[0]
    # Each connection has the log open. SQLite keeps the database's own descriptors for reuse.
    descriptors = Path(f"/proc/{server.children()[0]}/fd").iterdir()
    return sum(os.path.realpath(path).endswith("db.sqlite3-wal") for path in descriptors)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_200_open_streams_hold_no_database_connections(real):
    model, server, start = real
    answer_with(model, "Nine", pause := Pause(240), " days")
    with ThreadPoolExecutor(8) as pool:
        streams = list(pool.map(lambda _: start(), range(200)))
    wait_until(lambda: connections_in_use(server) < 30, 20)
    with server.client() as client:
        assert len(client.files.list().data) == 1
    pause.over.set()
    assert {list(stream)[-1].type for stream in streams} == {"response.completed"}
