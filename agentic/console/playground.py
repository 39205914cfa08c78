"""Try a query in each search mode, or ask the model, as a client of the store's project would."""

import shlex
import time
from typing import Any

import orjson
from django.contrib.admin.models import ADDITION, LogEntry
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from agentic.config import config
from agentic.console import answers, passages
from agentic.console.query_form import OPERATORS, QueryForm
from agentic.console.site import VIEW_DOCUMENTS, VIEW_STORES, api_url, may, require, site
from agentic.core import db
from agentic.core.access import Caller
from agentic.core.errors import ApiError
from responses_api.catalog import list_models
from responses_api.models import StoredResponse
from responses_api.services import create_response
from vector_stores import schemas
from vector_stores.models import VectorStore
from vector_stores.search.service import search

MODES = {
    "keyword": "The query's words, by BM25",
    "semantic": "Its meaning, by embeddings",
    "hybrid": "Both together",
}
ATTRIBUTE_SAMPLE = 100


def page(request: HttpRequest) -> HttpResponse:
    require(request, VIEW_STORES, VIEW_DOCUMENTS)
    form = QueryForm(request.GET)
    store = form.chosen_store()
    newest = store.files.order_by("-pk")[:ATTRIBUTE_SAMPLE] if store else None
    sample = newest.values_list("attributes", flat=True) if newest is not None else []
    return site.page(
        request,
        "playground",
        title="Playground",
        form=form,
        store=store,
        modes=MODES,
        operators=OPERATORS,
        attribute_names=sorted({name for attributes in sample for name in attributes}),
        model=config().model,
    )


def column(request: HttpRequest, mode: str) -> HttpResponse:
    require(request, VIEW_STORES, VIEW_DOCUMENTS)
    if mode not in MODES:
        raise Http404
    context: dict[str, Any] = {"mode": mode, "about": MODES[mode]}
    try:
        store, query, options = QueryForm(request.GET).parsed()
        body = {"query": query, "search_mode": mode, **options}
        if mode != "keyword" and not store.generation.identity:
            context["no_embeddings"] = store
        else:
            context |= _search(_caller(request, store), store, body)
            context["curl"] = _curl(request, f"vector_stores/{store.pk}/search", body)
    except ApiError as error:
        context["error"] = error.message
    return render(request, "console/parts/column.html", context)


def _caller(request: HttpRequest, store: VectorStore) -> Caller:
    return Caller(store.project_id, onlooker=not may(request, "vector_stores.change_vectorstore"))


def _search(caller: Caller, store: VectorStore, body: dict[str, Any]) -> dict[str, Any]:
    options = schemas.Search.parse(body)
    started = time.perf_counter()
    results = search(caller=caller, store_ids=[store.pk], queries=options.query, options=options)
    milliseconds = 1000 * (time.perf_counter() - started)
    return {"milliseconds": milliseconds, "hits": passages.present(results.hits, body["query"])}


@require_POST
def ask(request: HttpRequest) -> HttpResponse:
    require(request, VIEW_STORES, VIEW_DOCUMENTS)
    try:
        context = _ask(request)
    except ApiError as error:
        context = {"error": error.message}
    return render(request, "console/parts/asked.html", context)


def _ask(request: HttpRequest) -> dict[str, Any]:
    form = QueryForm(request.POST)
    store, question, options = form.parsed()
    keep = may(request, "responses_api.add_storedresponse")
    db.release_connection()
    body = {
        "model": form.cleaned_data["model"] or _default_model(),
        "input": question,
        "tools": [{"type": "file_search", "vector_store_ids": [store.pk], **options}],
    }
    started = time.perf_counter()
    answer = create_response(caller=_caller(request, store), body=body | {"store": keep})
    seconds = time.perf_counter() - started
    if keep:
        with db.writing():
            LogEntry.objects.log_actions(
                request.user.pk,  # type: ignore[arg-type]
                [StoredResponse(id=answer.response["id"])],
                ADDITION,
                "Asked in the playground.",
            )
    curl = _curl(request, "responses", body)
    return answers.present(answer) | {"seconds": seconds, "kept": keep, "curl": curl}


def _default_model() -> str:
    if default := config().model.default:
        return default
    if cards := list_models():
        return cards[0]["id"]
    raise ApiError("No model is available. Set model.base_url to a chat server that has one.")


def _curl(request: HttpRequest, route: str, body: dict[str, Any]) -> str:
    lines = [
        f"curl {shlex.quote(f'{api_url(request)}/{route}')}",
        '-H "Authorization: Bearer $OPENAI_API_KEY"',
        '-H "Content-Type: application/json"',
        f"-d {shlex.quote(orjson.dumps(body).decode())}",
    ]
    return " \\\n  ".join(lines)
