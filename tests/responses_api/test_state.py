import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from agentic.core.access import Caller
from agentic.core.keys import create_key
from files import services as file_services
from files.models import File
from responses_api import cleanup, history, services
from responses_api.models import Excerpt, StoredResponse
from tests.responses_api.helpers import POLICY, RESULTS, annotations, refused, roles, tool_for
from tests.support.chat import cite, prompt_of, search


def everything_stored():
    return str([*StoredResponse.objects.values(), *Excerpt.objects.values()])


def with_file(file):
    return [{"role": "user", "content": [{"type": "input_file", "file_id": file.id}]}]


def test_retrieve_and_delete(api, either, policy):
    response = either(metadata={"team": "a"}, include=RESULTS)
    assert api.responses.retrieve(response.id, include=RESULTS).to_dict() == response.to_dict()
    assert api.responses.retrieve(response.id).output[0].results is None

    api.responses.delete(response.id)

    assert refused(api.responses.retrieve, response_id=response.id).status_code == 404
    assert everything_stored() == "[]"


def test_a_continuation_has_the_passages_but_not_the_instructions(ask, say, chat, policy):
    first = ask(instructions="Be terse.")
    second = say(previous_response_id=first.id, input="Sure?")
    third = say(previous_response_id=second.id, input="Really?")
    assert annotations(third)[0].file_id == policy.id
    assert roles(chat.requests[-1])[1:5] == ["user", "assistant", "tool", "assistant"]
    assert POLICY in prompt_of(chat.requests[-1])
    assert "terse" not in prompt_of(chat.requests[-1]) and "tools" not in chat.requests[-1]


def test_a_deleted_response_leaves_its_chain(api, say, chat):
    first = say(input="SECRET")
    second = say(previous_response_id=first.id, input="Kept")
    api.responses.delete(first.id)
    say(previous_response_id=second.id)
    assert prompt_of(chat.requests[-1]).startswith("Kept")


@pytest.mark.parametrize("how", ["with results", "without results", "by reference"])
def test_replayed_items_can_be_cited(ask, say, policy, how):
    first = ask(store=False, include=RESULTS) if how == "with results" else ask()
    items = first.output
    if how == "by reference":
        items = [{"type": "item_reference", "id": item.id} for item in items]
    second = say(input=[*items, {"role": "user", "content": "Sure?"}], store=False)
    assert annotations(second)[0].file_id == policy.id


def test_store_false_keeps_nothing(ask, policy):
    response = ask(store=False)
    assert everything_stored() == "[]"
    error = refused(ask, previous_response_id=response.id)
    assert (error.status_code, error.code) == (400, "previous_response_not_found")


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_input_items_are_paged(api, say, order):
    first = say(input=[{"role": "user", "content": str(n), "id": "same"} for n in range(4)])
    second = say(previous_response_id=first.id, input="Last")
    items = api.responses.input_items.list(second.id, limit=2, order=order)
    expected = ["0", "1", "2", "3", "Here is the answer.", "Last"]
    assert [item.content[0].text for item in items] == expected[:: 1 if order == "asc" else -1]


def test_deleting_a_file_removes_its_passages(api, ask, say, chat, store, ingest, policy):
    kept = ingest(store, "Refunds go to the card.")
    first = ask(include=RESULTS)
    say(input=first.output)
    attached = say(input=with_file(policy))

    api.files.delete(policy.id)

    assert POLICY not in everything_stored()
    results = api.responses.retrieve(first.id, include=RESULTS).output[0].results
    assert [result.file_id for result in results] == [kept.id]
    for earlier in (first, attached):
        chat.script = [f"Nine【{policy.id}】"]
        assert annotations(say(previous_response_id=earlier.id)) == []
        assert POLICY not in prompt_of(chat.requests[-1])


def test_a_file_deleted_during_the_answer_is_not_stored(api, ask, chat, policy):
    def delete_and_answer(body):
        api.files.delete(policy.id)
        return "Done."

    chat.script = [search("refunds"), delete_and_answer]
    ask(input=with_file(policy))
    assert StoredResponse.objects.exists() and POLICY not in everything_stored()


def test_a_deletion_waits_for_a_response_that_is_being_saved(ask, policy, monkeypatch):
    def delete():
        file_services.delete_files(File.objects.all())
        connection.close()

    def hold_then_delete(*arguments):
        live = hold(*arguments)
        deleter.start()
        deleter.join(0.3)
        return live

    deleter, hold = threading.Thread(target=delete), history._hold_files
    monkeypatch.setattr(history, "_hold_files", hold_then_delete)
    ask()
    deleter.join()
    assert not File.objects.exists() and POLICY not in everything_stored()


def test_an_expired_files_passages_are_gone_at_once(api, ask, policy):
    response = ask()
    File.objects.update(expires_at=timezone.now())
    assert api.responses.retrieve(response.id, include=RESULTS).output[0].results == []


def test_a_continuation_cites_files_that_are_not_ours(say, chat):
    found = {"file_id": "doc/7", "filename": "far.txt", "text": "Far away."}
    first = say(input=[{"type": "file_search_call", "queries": ["far"], "results": [found]}])
    chat.script = [cite("Far.")]
    [note] = annotations(say(previous_response_id=first.id))
    assert (note.file_id, note.filename) == ("doc/7", "far.txt")


def test_retention(api, say, configure):
    old, new = say(), say()
    StoredResponse.objects.filter(pk=old.id).update(created_at=timezone.now() - timedelta(days=8))
    cleanup.delete_expired()
    assert api.responses.retrieve(old.id).id == old.id

    configure("responses", retention_days=7)

    assert refused(api.responses.retrieve, response_id=old.id).status_code == 404
    cleanup.delete_expired()
    assert [row.pk for row in StoredResponse.objects.all()] == [new.id]


def assert_shut_out(client, response):
    calls = client.responses
    for function in (calls.retrieve, calls.delete, calls.input_items.list):
        assert refused(function, response_id=response.id).status_code == 404
    error = refused(calls.create, model="m", input="Hi", previous_response_id=response.id)
    assert error.code == "previous_response_not_found"
    reference = {"type": "item_reference", "id": response.output[0].id}
    assert refused(calls.create, model="m", input=[reference]).status_code == 404
    replayed = calls.create(model="m", input=response.output[:1])
    assert annotations(replayed) == []


def test_responses_are_per_project(stranger, ask, store, policy):
    assert_shut_out(stranger, ask())
    for options in ({"input": "Hi", "tools": [tool_for(store)]}, {"input": with_file(policy)}):
        assert refused(stranger.responses.create, model="m", **options).status_code == 404


def test_a_search_only_key(api, client_for, project, ask, store, policy):
    key = create_key(project=project, name="bot", search_only=True, store_ids=[store.id])[1]
    bot, closed = client_for(key), api.vector_stores.create()
    create = bot.responses.create
    own = create(model="m", input="refunds", tools=[tool_for(store)])

    assert annotations(create(model="m", input="Sure?", previous_response_id=own.id))
    assert bot.responses.retrieve(own.id).id == api.responses.retrieve(own.id).id
    assert [model.id for model in bot.models.list()] == ["scripted"]
    assert refused(create, model="m", input="Hi", tools=[tool_for(closed)]).status_code == 404
    assert refused(create, model="m", input=with_file(policy)).status_code == 403
    assert_shut_out(bot, ask())


def test_the_service_answers_without_http(chat, configure, project, store, policy):
    configure("model", default="scripted")
    body = {"input": "refunds", "tools": [tool_for(store)]}
    answer = services.create_response(caller=Caller(project.pk), body=body)
    assert answer.parts[0]["annotations"][0]["file_id"] == policy.id
    assert [hit.text for hit in answer.searches[0].hits] == [POLICY]
    assert services.read_response(StoredResponse.objects.get()) == answer
