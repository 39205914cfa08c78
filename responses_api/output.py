"""A response's output as it grows, and the events that tell a client of each step."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from agentic.core.errors import ApiError
from responses_api import conversation
from responses_api.citations import Citation, MarkerFilter, Sources
from responses_api.conversation import MISTAKE, SEARCH, Item, text_part
from responses_api.schemas import RESULTS, CreateResponse

Event = dict[str, Any]


class Output:
    """One item is open at a time. `events` wait here until they are sent."""

    def __init__(self, response_id: str, request: CreateResponse, first_position: int) -> None:
        self.items: list[Item] = []
        self.events: list[Event] = []
        self.usage: Counter[str] = Counter()
        self.turn = ""
        self.model_began = False
        self._first_position = first_position
        self._results = RESULTS in request.include
        self._streamed = request.stream
        self._index = -1
        self._start: dict[str, Any] = {
            "id": response_id,
            "object": "response",
            "created_at": int(time.time()),
            "completed_at": None,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            **request.echo(),
        }
        self._emit("created", response=self._start)
        self._emit("in_progress", response=self._start)

    def open(self, kind: str, **fields: Any) -> Item:
        item = self._append(kind, status="in_progress", **fields)
        self._index += 1
        self._announce("added")
        return item

    def tell(self, name: str, /, **fields: Any) -> None:
        """An event about the open item."""
        self._emit(name, item_id=self.items[-1]["id"], output_index=self._index, **fields)

    def close(self, status: str, **fields: Any) -> None:
        self.items[-1].update(fields, status=status)
        self._announce("done")

    def open_search(self, queries: list[str], **private: Any) -> None:
        self.open(SEARCH, queries=queries, **private)
        self.tell("file_search_call.in_progress")
        self.tell("file_search_call.searching")

    def function_call(self, call_id: str, name: str, arguments: str, status: str) -> None:
        self.open("function_call", call_id=call_id, name=name, arguments="")
        self.tell("function_call_arguments.delta", delta=arguments)
        self.tell("function_call_arguments.done", name=name, arguments=arguments)
        self.close(status, arguments=arguments)

    def mistake(self, call_id: str, name: str, error: str) -> None:
        self._append(MISTAKE, call_id=call_id, name=name, error=error)

    def response(self, status: str, reason: str | None = None) -> dict[str, Any]:
        usage = self.usage
        return self._start | {
            "status": status,
            "completed_at": int(time.time()) if status == "completed" else None,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": conversation.present(self.items, results=self._results),
            "usage": {
                "input_tokens": usage["input"],
                "input_tokens_details": {
                    "cached_tokens": usage["cached"],
                    "cache_write_tokens": usage["cache_write"],
                },
                "output_tokens": usage["output"],
                "output_tokens_details": {"reasoning_tokens": usage["reasoning"]},
                "total_tokens": usage["input"] + usage["output"],
            },
        }

    def end(self, response: dict[str, Any]) -> None:
        self._emit(response["status"], response=response)

    def fail(self, error: ApiError) -> None:
        codes = {400: "invalid_prompt", 429: "rate_limit_exceeded"}
        fault = {"code": codes.get(error.status, "server_error"), "message": error.message}
        self.end(self.response("failed") | {"error": fault})

    def _append(self, kind: str, **fields: Any) -> Item:
        position = self._first_position + len(self.items)
        item_id = conversation.item_id(kind, self._start["id"], position)
        self.items.append({"id": item_id, "type": kind, "_turn": self.turn, **fields})
        return self.items[-1]

    def _announce(self, step: str) -> None:
        if self._streamed:
            item = conversation.present_item(self.items[-1], results=self._results)
            self._emit(f"output_item.{step}", output_index=self._index, item=item)

    def _emit(self, name: str, /, **fields: Any) -> None:
        if self._streamed:
            self.events.append({"type": f"response.{name}", **fields})


class Writer:
    """A stretch of the model's text, which becomes an item once it is more than white space."""

    def __init__(self, output: Output, sources: Sources, field: str) -> None:
        self.field = field
        self.opened = False
        self._output = output
        self._filter = MarkerFilter(sources)
        self._blank: list[str] = []
        self._texts: list[str] = []
        self._annotations: list[Citation] = []
        self._is_answer = field == "content"
        self._events = "output_text" if self._is_answer else "reasoning_text"
        self._extra: dict[str, Any] = {"logprobs": []} if self._is_answer else {}

    def write(self, text: str) -> None:
        if not self.opened:
            self._blank.append(text)
            if text.isspace():
                return
            text = "".join(self._blank)
            self._open()
        self._send(self._filter.feed(text))

    def close(self, status: str) -> None:
        if not self.opened:
            return
        self._send(self._filter.flush())
        part = self._part("".join(self._texts), self._annotations)
        self._tell(f"{self._events}.done", text=part["text"], **self._extra)
        self._tell("content_part.done", part=part)
        self._output.close(status, content=[part])

    def _open(self) -> None:
        self.opened = True
        if self._is_answer:
            self._output.open("message", role="assistant", content=[])
        else:
            self._output.open("reasoning", summary=[], content=[], _field=self.field)
        self._tell("content_part.added", part=self._part("", []))

    def _send(self, pieces: Iterable[str | Citation]) -> None:
        for piece in pieces:
            if isinstance(piece, str):
                self._texts.append(piece)
                self._tell(f"{self._events}.delta", delta=piece, **self._extra)
            elif self._is_answer:
                index = len(self._annotations)
                self._annotations.append(piece)
                self._tell("output_text.annotation.added", annotation_index=index, annotation=piece)

    def _part(self, text: str, annotations: list[Citation]) -> dict[str, Any]:
        if self._is_answer:
            return text_part(text, annotations)
        return {"type": "reasoning_text", "text": text}

    def _tell(self, name: str, /, **fields: Any) -> None:
        self._output.tell(name, content_index=0, **fields)
