"""One streamed call to the model server, which the caller can leave at any moment."""

import math
import queue
import re
import threading
from collections.abc import Generator, Iterator
from typing import Any

from agentic.config import MIB, config
from agentic.core.errors import ApiError
from agentic.core.hangup import Hangup
from agentic.core.http import Upstream, UpstreamError, reason_in
from responses_api.catalog import model_server, tools_refused
from responses_api.reply import Reply

MAX_REPLY_BYTES = 128 * MIB
TICK_SECONDS = 0.5

_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum model length|prompt is too long", re.IGNORECASE
)
_STATED_WINDOW = re.compile(r"(?:context (?:length|size)|model length)(?: is| of| only)* \(?(\d+)")
_NO_TOOLS = re.compile(
    r"tool.choice|tool.call.parser|--jinja|support\w*\W.{0,40}(tool|function)"
    r"|(tool|function).{0,60}(support|not enabled|not allowed)",
    re.IGNORECASE,
)


class PromptTooLong(ApiError):
    def __init__(self, message: str) -> None:
        super().__init__(message, param="input", code="context_length_exceeded")
        stated = _STATED_WINDOW.search(message)
        self.window = int(stated[1]) if stated else None


def ask(body: dict[str, Any], reply: Reply) -> Generator[list[tuple[str, str]] | None]:
    """Fills `reply`, and yields its text as it arrives, or None every tick of silence."""
    server = model_server()
    body = body | {"stream": True, "stream_options": {"include_usage": True}}
    transfer = _Transfer(server, body)
    done = False
    try:
        while not done and (lines := transfer.lines()) is not None:
            chunks, done = _chunks(lines)
            texts, fault = _take(server, reply, chunks)
            if texts or not fault:
                yield texts if chunks else None
            if fault:
                raise fault
        if not done and reply.finish_reason is None:
            raise UpstreamError(f"{server.name} broke off its reply.")
    except UpstreamError as error:
        raise _explain(error, body) from None
    finally:
        if not done:  # otherwise the reader takes the last bytes, and the connection is reused
            transfer.close()


def _chunks(lines: list[bytes]) -> tuple[list[bytes], bool]:
    """The lines' JSON, and whether the stream has ended."""
    chunks = []
    for line in lines:
        name, _, data = line.partition(b":")
        if name == b"error":  # older llama.cpp
            chunks.append(b'{"error":%b}' % data)
        elif name == b"data" and data.strip() == b"[DONE]":
            return chunks, True
        elif name == b"data" and data.strip():
            chunks.append(data)
    return chunks, False


def _take(
    server: Upstream, reply: Reply, chunks: list[bytes]
) -> tuple[list[tuple[str, str]], UpstreamError | None]:
    """The text up to the first fault, and that fault."""
    texts: list[tuple[str, str]] = []
    try:
        for data in chunks:
            chunk = server.parse(data)
            if chunk.get("error") or chunk.get("object") == "error":
                raise UpstreamError(f"{server.name} failed: {server.quote(reason_in(data))}")
            texts += reply.take(chunk)
            if reply.finish_reason in ("error", "abort"):
                raise UpstreamError(f"{server.name} broke off its reply.")
    except UpstreamError as error:
        return texts, error
    except (AttributeError, TypeError, ValueError, KeyError):
        return texts, UpstreamError(f"{server.name} sent a reply that is not a chat completion.")
    return texts, None


def _explain(error: UpstreamError, body: dict[str, Any]) -> ApiError:
    """The server's refusal, as the caller's own mistake where it is one."""
    message, status = error.message, error.upstream_status
    if _TOO_LONG.search(message):
        return PromptTooLong(message)
    if status and "tools" in body and _NO_TOOLS.search(message):
        return tools_refused(message)
    if status == 404 and body["model"] in message.partition(":")[2]:
        return ApiError(message, status=404, param="model", code="model_not_found")
    if status in (400, 413, 422):
        return ApiError(message, code="upstream_error")
    if status in (429, 503):
        return ApiError(message, status=status, code="upstream_error")
    if error.status == 504:
        error.retry = False  # the SDK would wait as long twice more
    return error


class _Transfer:
    """Reads in a thread of its own: under WSGI, only a write shows that the client has left."""

    def __init__(self, server: Upstream, body: dict[str, Any]) -> None:
        self._blocks: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
        self._hangup = Hangup()
        self._partial = bytearray()
        self._reader = threading.Thread(target=self._read, args=(server, body), daemon=True)
        self._reader.start()

    def lines(self) -> list[bytes] | None:
        """The whole lines that have arrived within a tick; None at the end."""
        try:
            block = self._blocks.get(timeout=TICK_SECONDS)
        except queue.Empty:
            return []
        if isinstance(block, Exception):
            raise block
        if block is None:
            return None
        complete = False
        while isinstance(block, bytes):
            self._partial += block
            complete = complete or b"\n" in block
            if self._blocks.empty():
                break
            block = self._blocks.get()
        else:
            self._blocks.put(block)  # the reader's last word, for the next call
        if not complete:
            return []
        *lines, rest = bytes(self._partial).split(b"\n")
        self._partial[:] = rest
        return lines

    def close(self) -> None:
        if self._reader.is_alive():
            self._hangup.hang_up()

    def _read(self, server: Upstream, body: dict[str, Any]) -> None:
        try:
            with self._hangup.watching():
                for block in _download(server, body):
                    self._blocks.put(block)
            self._blocks.put(None)
        except Exception as error:
            self._blocks.put(error)


def _download(server: Upstream, body: dict[str, Any]) -> Iterator[bytes]:
    timeout = config().model.timeout_seconds
    with server.open("/chat/completions", body, timeout=timeout) as response:
        blocks = server.blocks(response, MAX_REPLY_BYTES, math.inf)
        if "json" in response.headers.get("Content-Type", ""):  # the server does not stream
            yield b"data:" + b"".join(blocks).replace(b"\n", b"")
        else:
            yield from blocks
        yield b"\n"
