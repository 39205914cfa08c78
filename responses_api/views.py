"""/v1/responses and /v1/models."""

from typing import Literal

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from rest_framework.request import Request

from agentic.core import db
from agentic.core.errors import not_found
from agentic.core.paging import PageQuery, listing
from agentic.core.schemas import Form, invalid
from agentic.core.views import ApiViewSet, reply
from responses_api import catalog, cleanup, services
from responses_api.conversation import Item
from responses_api.schemas import RESULTS, Include

# The second keeps nginx from holding the events back.
STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class ReadQuery(Form):
    include: list[Include]
    stream: Literal["false", "False"] = "false"


class ResponseViewSet(ApiViewSet):
    search_only_actions = frozenset({"create", "retrieve", "destroy", "input_items"})

    def create(self, request: Request) -> HttpResponseBase:
        body = self.body()
        if not isinstance(body.get("stream"), bool | None):
            raise invalid("stream", "expected true or false")
        if not body.get("stream"):
            return reply(services.create_response(caller=self.caller, body=body).response)
        events = services.stream_response(caller=self.caller, body=body)
        return StreamingHttpResponse(
            events, content_type="text/event-stream; charset=utf-8", headers=STREAM_HEADERS
        )

    def retrieve(self, request: Request, response_id: str) -> HttpResponse:
        row = services.find_response(caller=self.caller, response_id=response_id)
        return reply(services.read_response(row, results=self._wants_results()).response)

    def destroy(self, request: Request, response_id: str) -> HttpResponse:
        row = services.find_response(caller=self.caller, response_id=response_id)
        cleanup.delete_responses([row.pk])
        return reply({"id": row.pk, "object": "response", "deleted": True})

    def input_items(self, request: Request, response_id: str) -> HttpResponse:
        query = PageQuery.parse(self.query())
        items = services.input_items(
            caller=self.caller, response_id=response_id, results=self._wants_results()
        )
        items = items if query.order == "asc" else items[::-1]
        start = _position(items, query.after, "after") + 1 if query.after else 0
        end = _position(items, query.before, "before") if query.before else len(items)
        found = items[start:end]
        backwards = query.before and not query.after
        data = found[-query.limit :] if backwards else found[: query.limit]
        return reply(listing(data, has_more=len(found) > query.limit))

    def _wants_results(self) -> bool:
        given = self.request._request.GET
        include = given.getlist("include[]") + given.getlist("include")
        return RESULTS in ReadQuery.parse(self.query() | {"include": include}).include


def _position(items: list[Item], cursor: str, param: str) -> int:
    for position, item in enumerate(items):
        if item["id"] == cursor:
            return position
    raise invalid(param, "this is not the ID of an object in the list")


class ModelViewSet(ApiViewSet):
    search_only_actions = frozenset({"list", "retrieve"})

    def list(self, request: Request) -> HttpResponse:
        db.release_connection()
        return reply({"object": "list", "data": catalog.list_models()})

    def retrieve(self, request: Request, model: str) -> HttpResponse:
        db.release_connection()
        for card in catalog.list_models():
            if card["id"] == model:
                return reply(card)
        raise not_found("model", model)
