"""Whether the servers and the storage that we depend on answer. Pages fetch this afterwards."""

import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from django.core.files.storage import FileSystemStorage
from django.db import connection
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat

from agentic.config import MIB, config
from agentic.console.site import VIEW_STORES, require
from agentic.console.words import counted
from agentic.core import db
from agentic.core.views import as_api_error
from files import storage
from files.checks import check_storage
from files.models import File
from responses_api.catalog import list_models
from vector_stores.embedding import configured_identity, embedder_for
from vector_stores.search import remote, reranking
from vector_stores.search.backends import BackendError, Space, choice
from vector_stores.search.results import Hit

WAIT_SECONDS = 3.0
FRESH_SECONDS = 15.0
LOW_DISK_BYTES = 500 * MIB


@dataclass(frozen=True, slots=True)
class Finding:
    tone: str  # good, warn, bad or off
    text: str


def _embedder() -> Finding:
    if not (identity := configured_identity()):
        return Finding("off", "Keyword search only. Set file_search.embedding_model for more.")
    vectors = embedder_for(identity).embed_queries(["Hello."])
    return Finding("good", f"{identity.model}, {vectors.shape[1]:,} dimensions")


def _model() -> Finding:
    settings = config().model
    if not settings.base_url:
        return Finding("off", "No answers yet. Set model.base_url to a chat server.")
    served = [card["id"] for card in list_models()]
    if settings.default and settings.default not in served:
        return Finding("warn", f"The server does not list {settings.default} (model.default).")
    only = served[0] if len(served) == 1 else counted(len(served), "model")
    return Finding("good" if served else "warn", settings.default or only)


def _storage() -> Finding:
    if faults := check_storage():
        return Finding("bad", str(faults[0].msg))
    backend, newest = storage.current(), File.objects.order_by("pk").last()
    db.release_connection()
    with storage.outages():
        found = backend.exists(newest.pk if newest else "health")
    if newest and not found and newest.still_exists():
        return Finding("bad", "The newest upload's bytes are missing. Run `agentic verify`.")
    if not isinstance(backend, FileSystemStorage):
        return Finding("good", type(backend).__name__)
    folder = Path(backend.location)
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    return Finding("good" if free > LOW_DISK_BYTES else "warn", f"{filesizeformat(free)} free")


def _reranker() -> Finding:
    reranking.rerank([Hit("", "", "", 0.0, "Hello.", {})], ["Hello."])
    return Finding("good", config().file_search.rerank_model or "Answers")


def _remote() -> Finding:
    return Finding("good", remote.health() or "")


def _vectors() -> Finding:
    if backend := choice.external_backend():
        try:
            backend.read_mark(Space("health", 1))
        except Exception as error:
            cause = error if isinstance(error, BackendError) else type(error).__name__
            return Finding("bad", f"{choice.backend_name()} fails: {cause}")
    return Finding("good", f"{choice.backend_name()}, beside {connection.display_name}")


_CHECKS: dict[str, Callable[[], Finding]] = {
    "embedder": _embedder,
    "model": _model,
    "storage": _storage,
    "vectors": _vectors,
    "reranker": _reranker,
    "remote": _remote,
}


def names() -> list[str]:
    """Less the optional parts that this install does without."""
    used = {
        "vectors": configured_identity(),
        "reranker": reranking.available(),
        "remote": config().remote.base_url,
    }
    return [name for name in _CHECKS if used.get(name, True)]


_lock = threading.Lock()
_latest: dict[str, tuple[float, Future[Finding]]] = {}


def probe(name: str) -> Finding:
    """One check of a kind runs at a time, so a server that hangs costs one thread."""
    with _lock:
        started, result = _latest.get(name, (0.0, None))
        if result is None or (result.done() and time.monotonic() - started > FRESH_SECONDS):
            started, result = _latest[name] = time.monotonic(), Future()
            threading.Thread(target=_run, args=[name, result], daemon=True).start()
    db.release_connection()
    try:
        return result.result(WAIT_SECONDS)
    except TimeoutError:
        return Finding("warn", f"No answer after {time.monotonic() - started:.0f} s.")


def _run(name: str, result: Future[Finding]) -> None:
    try:
        finding = _CHECKS[name]()
    except Exception as error:
        finding = Finding("bad", as_api_error(error).message)
    connection.close()
    result.set_result(finding)


def fragment(request: HttpRequest, name: str) -> HttpResponse:
    require(request, VIEW_STORES)
    if name not in names():
        raise Http404
    return render(request, "console/parts/finding.html", {"name": name, "finding": probe(name)})
