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
    if is_llama_cpp(model):
        return _positive(_field(_properties(model), "default_generation_settings", "n_ctx"))
    loaded = _probe(_root(), "/api/ps") if ":" in card.get("id", "") else None  # Ollama's route
    if _field(loaded, "models") is None:
        return None
    running = (entry for entry in _entries(loaded, "models") if entry.get("name") == card["id"])
    return _positive(next(running, {}).get("context_length")) or OLLAMA_TOKENS


def ignores_tools(model: str) -> bool:
    """llama.cpp drops the tools without a word if the model's template has no place for them."""
    abilities = _field(_properties(model), "chat_template_caps") if is_llama_cpp(model) else None
    return all(_field(abilities, f"supports_{what}") is False for what in ("tools", "tool_calls"))


def tools_refused(reason: str) -> ApiError:
    return ApiError(
        f"{reason.rstrip('.')}. Either turn on tool calling in the model server (vLLM: "
        "--enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja and a chat template "
        "with tools), or set model.tool_calling = false to search first and then answer.",
        param="tools",
        code="tool_calling_unsupported",
    )


def _root() -> str:
    return model_server().base_url.removesuffix("/v1")


def _properties(model: str) -> Any:
    return _probe(_root(), f"/props?model={quote(_card(model).get('id', ''), safe='')}")


def _card(model: str) -> dict[str, Any]:
    listed = _entries(_probe(model_server().base_url, "/models"), "data")
    cards = [card for card in listed if isinstance(card.get("id"), str)]
    named = (card for card in cards if card["id"] in (model, f"{model}:latest"))
    # llama.cpp serves its one model under any name.
    only = cards[0] if len(cards) == 1 and cards[0].get("owned_by") == "llamacpp" else {}
    return next(named, only)


def _probe(base_url: str, path: str) -> Any:
    """None if the route fails: an answer does not depend on it."""
    try:
        return _remembered(base_url, path)
    except UpstreamError:
        return None


@cached(_probes, lock=threading.Lock())
def _remembered(base_url: str, path: str) -> Any:
    try:
        return model_server(base_url).call(path, timeout=PROBE_SECONDS)
    except UpstreamError as error:
        if error.status != 504 and error.upstream_status in (None, 503):
            raise  # not remembered: a server that is starting will soon know
        return None


def _field(data: Any, *path: str) -> Any:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def _entries(data: Any, name: str) -> list[dict[str, Any]]:
    entries = _field(data, name)
    return [e for e in entries if isinstance(e, dict)] if isinstance(entries, list) else []


def _positive(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
