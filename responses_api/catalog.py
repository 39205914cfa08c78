"""The model server: where it is, which models it has, and how much they can read."""

import threading
from typing import Any
from urllib.parse import quote

from cachetools import TTLCache, cached

from agentic.config import config
from agentic.core.errors import ApiError
from agentic.core.http import Upstream, UpstreamError

LIST_SECONDS = 10
PROBE_SECONDS = 3
# What Ollama gives a model unless told otherwise. It cuts a longer prompt without a word.
OLLAMA_TOKENS = 4096
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")

_probes: TTLCache[Any, Any] = TTLCache(maxsize=64, ttl=60)


def model_server(base_url: str | None = None) -> Upstream:
    settings = config().model
    if settings.base_url is None:
        raise ApiError(
            "No model is configured. Set model.base_url (AGENTIC_MODEL_BASE_URL) to a Chat "
            "Completions server, such as http://127.0.0.1:8000/v1.",
            code="model_not_configured",
        )
    return Upstream("The model server", base_url or settings.base_url, settings.api_key)


def list_models() -> list[dict[str, Any]]:
    if config().model.base_url is None:
        return []
    listing = model_server().call("/models", timeout=LIST_SECONDS)
    if not isinstance(listing, dict) or "data" not in listing:
        raise UpstreamError("The model server's reply is not a list of models.")
    return [
        {
            "id": card["id"],
            "object": "model",
            "created": _positive(card.get("created")) or 0,
            "owned_by": str(card.get("owned_by") or "unknown"),
        }
        for card in _entries(listing, "data")
        if isinstance(card.get("id"), str)
    ]


def is_llama_cpp(model: str) -> bool:
    return _card(model).get("owned_by") == "llamacpp"


def window_of(model: str) -> int | None:
    """The context window that the server reports, in tokens."""
    card = _card(model)
    for tokens in (*map(card.get, _WINDOW_FIELDS), _field(card, "meta", "n_ctx")):
        if _positive(tokens):
            return tokens
    root = model_server().base_url.removesuffix("/v1")
    if is_llama_cpp(model):
        properties = _probe(root, f"/props?model={quote(card['id'], safe='')}")
        return _positive(_field(properties, "default_generation_settings", "n_ctx"))
    if (
        ":" in card.get("id", "")
        and _field(loaded := _probe(root, "/api/ps"), "models") is not None
    ):
        running = (m for m in _entries(loaded, "models") if m.get("name") == card["id"])
        return _positive(next(running, {}).get("context_length")) or OLLAMA_TOKENS
    return None


def _card(model: str) -> dict[str, Any]:
    listed = _entries(_probe(model_server().base_url, "/models"), "data")
    cards = [card for card in listed if isinstance(card.get("id"), str)]
    named = (card for card in cards if card["id"] in (model, f"{model}:latest"))
    # llama.cpp serves its one model under any name.
    only = cards[0] if len(cards) == 1 and cards[0].get("owned_by") == "llamacpp" else {}
    return next(named, only)


@cached(_probes, lock=threading.Lock())
def _probe(base_url: str, path: str) -> Any:
    try:
        return model_server(base_url).call(path, timeout=PROBE_SECONDS)
    except UpstreamError:
        return None  # an answer does not depend on these routes


def _field(data: Any, *path: str) -> Any:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def _entries(data: Any, name: str) -> list[dict[str, Any]]:
    entries = _field(data, name)
    return [e for e in entries if isinstance(e, dict)] if isinstance(entries, list) else []


def _positive(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
