"""Server-sent events: the one place that numbers and frames them."""

import itertools
import time
from collections.abc import Iterator

import orjson

from agentic.core import db
from agentic.core.views import as_api_error
from responses_api.loop import Run

# How long the reply waits for the model's first word, so that a refusal can be an HTTP error.
GRACE_SECONDS = 3.0
KEEP_ALIVE_SECONDS = 0.9
KEEP_ALIVE = b": keep-alive\n\n"


class EventStream:
    """Making one raises the errors that come before the first byte."""

    def __init__(self, run: Run) -> None:
        self._output = run.output
        self._steps = run.steps()
        self._numbers = itertools.count()
        deadline = time.monotonic() + GRACE_SECONDS
        for _ in self._steps:
            if run.output.model_began or time.monotonic() > deadline:
                break

    def __iter__(self) -> Iterator[bytes]:
        yield self._frames()
        written = time.monotonic()
        try:
            for _ in self._steps:
                if self._output.events or time.monotonic() - written > KEEP_ALIVE_SECONDS:
                    yield self._frames() or KEEP_ALIVE
                    written = time.monotonic()
        except Exception as error:
            self._output.fail(as_api_error(error))
            db.release_connection()
        yield self._frames()

    def close(self) -> None:
        """The server calls this when the client has left, and it ends the call to the model."""
        self._steps.close()

    def _frames(self) -> bytes:
        events, self._output.events = self._output.events, []
        frames = []
        for event in events:
            event["sequence_number"] = next(self._numbers)
            frames.append(
                b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event))
            )
        return b"".join(frames)
