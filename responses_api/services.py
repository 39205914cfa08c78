"""What the API and the console do with responses."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from agentic.core.access import Caller
from agentic.core.errors import not_found
from responses_api import history
from responses_api.conversation import SEARCH, Item, present
from responses_api.models import StoredResponse
from responses_api.preparation import prepare
from responses_api.schemas import CreateResponse
from responses_api.streaming import EventStream
from vector_stores.search.results import Hit


@dataclass(frozen=True, slots=True)
class Search:
    id: str
    status: str
    queries: list[str]
    hits: list[Hit]  # best first, less those of files deleted since


@dataclass(frozen=True, slots=True)
class Answer:
    response: dict[str, Any]  # the API's response object
    input: list[Item]  # the request's own items
    searches: list[Search]

    @property
    def parts(self) -> list[dict[str, Any]]:
        """The `output_text` parts, each with its `text` and `annotations`."""
        messages = (item for item in self.response["output"] if item["type"] == "message")
        return [part for message in messages for part in message["content"]]


def create_response(*, caller: Caller, body: Mapping[str, Any]) -> Answer:
    """Answer the body of a POST to /v1/responses, all at once. Raises ApiError."""
    run = prepare(caller, CreateResponse.parse({**body, "stream": False}))
    for _ in run.steps():
        pass
    return Answer(run.response, present(run.given, results=False), _searches(run.output.items))


def stream_response(*, caller: Caller, body: Mapping[str, Any]) -> EventStream:
    return EventStream(prepare(caller, CreateResponse.parse({**body, "stream": True})))


def find_response(*, caller: Caller, response_id: str) -> StoredResponse:
    if row := history.visible(caller).filter(pk=response_id).first():
        return row
    raise not_found("response", response_id)


def read_response(row: StoredResponse, *, results: bool = False) -> Answer:
    """`results` puts the hits in the response object too."""
    copy = StoredResponse(id=row.pk, input=deepcopy(row.input), output=deepcopy(row.output))
    history.restore([copy])
    response = row.body | {"output": present(copy.output, results=results)}
    return Answer(response, present(copy.input, results=results), _searches(copy.output))


def input_items(*, caller: Caller, response_id: str, results: bool) -> list[Item]:
    """All that the response was given, the earlier responses of its chain included."""
    if not (rows := history.chain(caller, response_id)):
        raise not_found("response", response_id)
    earlier = [item for row in rows[:-1] for item in (*row.input, *row.output)]
    return present(earlier + rows[-1].input, results=results)


def _searches(items: list[Item]) -> list[Search]:
    return [
        Search(item["id"], item["status"], item["queries"], item.get("_hits", []))
        for item in items
        if item["type"] == SEARCH
    ]
