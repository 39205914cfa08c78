"""Outbound HTTP to the servers that the settings name: pooled, bounded, and quiet about keys."""

import functools
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import orjson
import urllib3
from pydantic import SecretStr

from agentic.core.errors import ApiError
from agentic.core.hangup import POOL_CLASSES

CONNECT_SECONDS = 5.0
MAX_REPLY_BYTES = 256 * 1024 * 1024

_pools = urllib3.PoolManager(num_pools=16, maxsize=64, retries=False)
_pools.pool_classes_by_scheme = POOL_CLASSES


@functools.lru_cache(16)
def _pool_of(base_url: str) -> urllib3.HTTPConnectionPool:
    return _pools.connection_from_url(base_url)


class UpstreamError(ApiError):
    """Another server failed. `upstream_status` is None if it gave no usable answer."""

    def __init__(
        self,
        message: str,
        *,
        status: int = 502,
        upstream_status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        refused = upstream_status is not None and upstream_status < 500 and upstream_status != 429
        super().__init__(message, status=status, code="upstream_error", retry=not refused)
        self.upstream_status = upstream_status
        self.retry_after = retry_after


class Upstream:
    """One server. `name` starts its error messages: "The embedding server"."""

    def __init__(self, name: str, base_url: str, api_key: SecretStr | None = None) -> None:
        self.name = name
        self.base_url = base_url
        self._path = urlsplit(base_url).path
        self._key = api_key.get_secret_value() if api_key else ""
        self._headers = {"Content-Type": "application/json", "User-Agent": "agentic-file-search"}
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"

    def call(self, path: str, body: Any = None, *, timeout: float) -> Any:
        """POST `body`, or GET without one, and parse the JSON reply, all within `timeout`."""
        deadline = time.monotonic() + timeout
        with self.open(path, body, timeout=timeout) as response:
            return self.parse(b"".join(self.blocks(response, MAX_REPLY_BYTES, deadline)))

    @contextmanager
    def open(
        self,
        path: str,
        body: Any = None,
        *,
        timeout: float,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """A 2xx reply, not yet read; `timeout` bounds each wait. Leaving early hangs up."""
        try:
            response = _pool_of(self.base_url).urlopen(
                "GET" if body is None else "POST",
                self._path + path,
                body=None if body is None else orjson.dumps(body),
                headers={**(headers or {}), **self._headers},
                timeout=urllib3.Timeout(connect=min(timeout, CONNECT_SECONDS), read=timeout),
                redirect=False,
                assert_same_host=False,  # it would parse the path once more
                preload_content=False,
            )
            try:
                if response.status >= 300:
                    raise self._refusal(response)
                yield response
            finally:
                # Once read to its end, the connection is back in the pool and stays open.
                response.close()
                response.release_conn()
        except urllib3.exceptions.ReadTimeoutError:
            raise self.timed_out() from None
        except urllib3.exceptions.HTTPError as error:
            raise UpstreamError(f"{self.name} {_describe(error)}.") from None

    def blocks(
        self, response: urllib3.BaseHTTPResponse, max_bytes: int, deadline: float
    ) -> Iterator[bytes]:
        """The decompressed reply as it arrives; `deadline` is a `time.monotonic()`."""
        size = 0
        while block := response.read1(256 * 1024, decode_content=True):
            size += len(block)
            if size > max_bytes:
                raise UpstreamError(f"{self.name} sent a reply of over {max_bytes:,} bytes.")
            if time.monotonic() > deadline:
                raise self.timed_out()
            yield block

    def parse(self, content: bytes | bytearray) -> Any:
        try:
            return orjson.loads(content)
        except orjson.JSONDecodeError:
            raise UpstreamError(f"{self.name} sent a reply that is not JSON.") from None

    def timed_out(self) -> UpstreamError:
        return UpstreamError(f"{self.name} did not answer in time.", status=504)

    def quote(self, text: str) -> str:
        """The server's own words, made fit for an error message."""
        if self._key:
            text = text.replace(self._key, "[key]")
        return " ".join(text.replace("\0", "").split())[:500]

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> UpstreamError:
        if response.status in (401, 403):
            detail = "check its API key"  # such replies often echo a part of the key
        else:
            detail = self.quote(reason_in(response.read(16 * 1024)))
        try:
            retry_after = urllib3.Retry().get_retry_after(response)
        except urllib3.exceptions.InvalidHeader:
            retry_after = None
        return UpstreamError(
            f"{self.name} answered {response.status}" + (f": {detail}" if detail else "."),
            upstream_status=response.status,
            retry_after=retry_after,
        )


def reason_in(content: bytes) -> str:
    """The message in an error body, in any of the shapes that servers give it."""
    try:
        reason = orjson.loads(content)
    except orjson.JSONDecodeError:
        return content.decode(errors="replace")
    for key in ("error", "detail", "message"):
        if isinstance(reason, dict) and key in reason:
            reason = reason[key]
    return str(reason)


def _describe(error: urllib3.exceptions.HTTPError) -> str:
    if isinstance(error, urllib3.exceptions.NameResolutionError):
        return "cannot be reached: its host name is unknown"
    if isinstance(error, urllib3.exceptions.ConnectTimeoutError):
        return "cannot be reached: it accepts no connection"
    if isinstance(error, urllib3.exceptions.SSLError):
        return f"cannot be reached over TLS: {error}"
    return "broke off its reply"
