import io
import logging

import openai
import pytest
from django.conf import settings
from prometheus_client.parser import text_string_to_metric_families

from agentic.core.keys import create_key
from files import services
from tests.support.raw import send


def samples(server_url, key):
    text = send(server_url, "GET", "/metrics", key=key).data.decode()
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_need_a_full_key(server_url, project):
    limited = create_key(project=project, name="search", search_only=True)[1]
    assert send(server_url, "GET", "/metrics").status == 401
    assert send(server_url, "GET", "/metrics", key=limited).status == 403


def test_metrics_count_requests_and_the_queue_and_name_nobody(server_url, api_key, stranger):
    before = samples(server_url, api_key)
    file = stranger.files.create(file=b"12345", purpose="assistants")
    store = stranger.vector_stores.create(name="other")
    stranger.vector_stores.file_batches.create(store.id, file_ids=[file.id])
    after = samples(server_url, api_key)

    for series in [
        ("agentic_requests_total", "File.create", "200"),
        ("agentic_request_duration_seconds_count", "File.create"),
        ("agentic_stores",),
    ]:
        assert after[series] - before.get(series, 0) == 1
    queue = {key[1]: value for key, value in after.items() if key[0] == "agentic_store_files"}
    assert queue["in_progress"] + queue["completed"] == 1 and queue["failed"] == 0
    assert after["agentic_file_bytes",] == 5
    assert "other" not in str(after) and store.id not in str(after)


def test_a_failure_is_logged_under_the_id_that_the_caller_sees(api, monkeypatch):
    (handler,) = (h for h in logging.root.handlers if h.name in settings.LOGGING["handlers"])
    monkeypatch.setattr(handler, "stream", io.StringIO())
    monkeypatch.setattr(services, "delete_files", lambda files: 1 / 0)
    with pytest.raises(openai.InternalServerError) as caught:
        api.files.delete("file-1")
    assert f"[{caught.value.request_id}]: Unexpected error" in handler.stream.getvalue()


@pytest.mark.parametrize(("given", "kept"), [("trace-7", True), ("a b", False), ("x" * 200, False)])
def test_a_plain_request_id_of_the_callers_is_kept(server_url, given, kept):
    reply = send(server_url, "GET", "/v1/nothing", headers={"X-Request-ID": given})
    assert reply.headers["x-request-id"].startswith(given if kept else "req_")
