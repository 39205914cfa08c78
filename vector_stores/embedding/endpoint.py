"""One request to an OpenAI-compatible /embeddings route: retries, and a checked reply."""

import binascii
import random
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agentic.core.http import Upstream, UpstreamError
from vector_stores.embedding.base import EmbedderDown, EmbeddingRefused, Vectors, unit

_REFUSALS = (400, 413, 422)
_PASSING = (None, 408, 409, 425, 429, 500, 502, 503, 504, 529)
# llama.cpp and Ollama answer 500 to an input that is too long.
_TOO_BIG = re.compile(r"too (large|long)|context (length|size)|batch size", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Patience:
    timeout: float
    pauses: tuple[float, ...]  # one before each retry
    longest_pause: float  # a longer Retry-After ends the retries


FOR_DOCUMENTS = Patience(timeout=120, pauses=(0.1, 0.4, 1.5), longest_pause=60)
FOR_QUERIES = Patience(timeout=20, pauses=(0.02,), longest_pause=2)


class Rejected(EmbeddingRefused):
    """The server works, but not on this input. Less of it may pass."""


class Endpoint:
    def __init__(self, server: Upstream, model: str, prefix: str) -> None:
        self._server = server
        self._model = model
        self._harmless = [f"{prefix}Hello."]
        self._format = {"encoding_format": "base64"}  # several times cheaper to write and read

    def embed(self, texts: Sequence[str], patience: Patience) -> Vectors:
        form = self._format
        try:
            return _vectors(self._persist(texts, form, patience), len(texts))
        except UpstreamError as error:
            if error.upstream_status not in (*_REFUSALS, 500):
                raise _down(error) from None
            failure = error
        # Servers word their refusals freely, so a harmless text tells whose fault this one is.
        if self._accepts(form, patience):
            raise Rejected(failure.message, status=502, code=failure.code, retry=False)
        if form and self._accepts({}, patience):
            self._format = {}
            return self.embed(texts, patience)
        raise _down(failure)

    def _accepts(self, form: dict[str, str], patience: Patience) -> bool:
        try:
            self._post(self._harmless, form, patience)
        except UpstreamError as error:
            if error.upstream_status not in (*_REFUSALS, 500):
                raise _down(error) from None
            return False
        return True

    def _persist(self, texts: Sequence[str], form: dict[str, str], patience: Patience) -> Any:
        for pause in patience.pauses:
            try:
                return self._post(texts, form, patience)
            except UpstreamError as error:
                asked = error.retry_after or 0
                if not _may_pass(error) or asked > patience.longest_pause:
                    raise
                time.sleep(max(asked, pause * random.uniform(0.7, 1.3)))
        return self._post(texts, form, patience)

    def _post(self, texts: Sequence[str], form: dict[str, str], patience: Patience) -> Any:
        body = {"model": self._model, "input": texts, **form}
        return self._server.call("/embeddings", body, timeout=patience.timeout)


def _may_pass(error: UpstreamError) -> bool:
    too_big = error.upstream_status == 500 and _TOO_BIG.search(error.message)
    return error.upstream_status in _PASSING and error.status != 504 and not too_big


def _down(error: UpstreamError) -> EmbedderDown:
    return EmbedderDown(error.message, status=error.status, code=error.code, retry=error.retry)


def wrong_reply(fault: str) -> EmbeddingRefused:
    return EmbeddingRefused(
        f"The embedding server sent {fault}.", status=502, code="upstream_error"
    )


def _vectors(reply: Any, count: int) -> Vectors:
    try:
        data = reply["data"]
        # Some servers leave out an index of 0, or all of them.
        rows = {item.get("index", place): item["embedding"] for place, item in enumerate(data)}
        if len(data) != count:
            raise wrong_reply(f"{len(data)} vectors for {count} texts")
        vectors = stack([_row(rows[index]) for index in range(count)])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise wrong_reply("a reply that is not one vector for each text") from None
    if not np.isfinite(vectors).all():
        raise wrong_reply("a vector that is not finite")
    return unit(vectors)


def _row(embedding: Any) -> Vectors:
    if isinstance(embedding, str):
        row = np.frombuffer(binascii.a2b_base64(embedding), dtype="<f4")
    else:
        with np.errstate(over="ignore"):
            row = np.array(embedding, dtype=np.float32)
    if row.ndim != 1 or not row.size:
        raise ValueError
    return row[None]


def stack(blocks: Sequence[Vectors]) -> Vectors:
    if len(blocks) == 1:
        return blocks[0]
    if len({block.shape[1] for block in blocks}) > 1:
        raise wrong_reply("vectors of different widths")
    return np.concatenate(blocks)
