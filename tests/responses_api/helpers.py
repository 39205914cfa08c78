import openai
import pytest

from tests.support.contract import validate

POLICY = "Refunds take nine days."
RESULTS = ["file_search_call.results"]
WEATHER = {
    "type": "function",
    "name": "weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def tool_for(*stores, **options):
    return {"type": "file_search", "vector_store_ids": [store.id for store in stores], **options}


def kinds(response):
    return [item.type for item in response.output]


def annotations(response):
    return response.output[-1].content[0].annotations


def roles(body):
    return [message["role"] for message in body["messages"]]


def refused(function, **options):
    with pytest.raises(openai.APIStatusError) as caught:
        function(**options)
    return caught.value


def check_events(stream):
    """The stream's events, which must be in order and add up to its last response."""
    events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "response.in_progress"]
    final = events[-1].response
    assert events[-1].type == f"response.{final.status}"
    for event in events:
        validate(event.to_dict(), type(event).__name__)
    indexes = [event.output_index for event in events[2:-1]]
    assert indexes == sorted(indexes)
    assert set(indexes) == set(range(len(final.output)))
    for index, item in enumerate(final.output):
        added, *steps, done = [event for event in events[2:-1] if event.output_index == index]
        assert (added.type, added.item.id) == ("response.output_item.added", item.id)
        assert (done.type, done.item) == ("response.output_item.done", item)
        assert {step.item_id for step in steps} == {item.id}
        deltas = "".join(step.delta for step in steps if step.type.endswith(".delta"))
        if item.type == "function_call":
            assert deltas == item.arguments
        elif item.type != "file_search_call":
            assert deltas == item.content[0].text
        if item.type == "message":
            noted = [step.to_dict()["annotation"] for step in steps if "annotation" in step.type]
            assert noted == [note.to_dict() for note in item.content[0].annotations]
    return events
