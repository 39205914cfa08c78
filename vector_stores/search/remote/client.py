"""One search of one remote store, within the limits of time and size."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from agentic.config import Remote
from agentic.core.http import Upstream, UpstreamError
from vector_stores.search.remote.budget import Budget
from vector_stores.search.remote.replies import read_hits
from vector_stores.search.results import Hit


class RemoteClient:
    def __init__(self, settings: Remote) -> None:
        assert settings.base_url
        self.settings = settings
        self.server = Upstream("The remote server", settings.base_url, settings.api_key)
        self.budget = Budget(
            total=settings.max_total_response_bytes, each=settings.max_response_bytes
        )
        self._threads = ThreadPoolExecutor(256, thread_name_prefix="remote")

    def search(
        self, store_id: str, body: dict[str, Any], headers: Mapping[str, str], deadline: float
    ) -> list[Hit]:
        """`deadline` is a `time.monotonic()`. Every failure is an UpstreamError."""
        # A socket's timeout bounds each read, not their sum; waiting from outside bounds the sum.
        future = self._threads.submit(self._fetch, store_id, body, headers, deadline)
        try:
            return future.result(deadline - time.monotonic())
        except TimeoutError:
            raise self.server.timed_out() from None

    def _fetch(
        self, store_id: str, body: dict[str, Any], headers: Mapping[str, str], deadline: float
    ) -> list[Hit]:
        if (seconds := deadline - time.monotonic()) <= 0:
            raise self.server.timed_out()
        path = f"/vector_stores/{quote(store_id, safe='')}/search"
        content = bytearray()
        with self.budget.reply(deadline) as take:
            with self.server.open(path, body, timeout=seconds, headers=headers) as response:
                for block in self.server.blocks(response, self.budget.each, deadline):
                    if not take(len(block)):
                        raise self.server.timed_out()
                    content += block
            try:
                return read_hits(self.server.parse(content), store_id, body["max_num_results"])
            except ValueError as error:
                reason = self.server.quote(str(error))
                raise UpstreamError(
                    f"{self.server.name} sent a malformed reply: {reason}"
                ) from None
