"""The tool loop: ask the model, run its searches, and ask again until it has answered."""

import secrets
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

from agentic.config import config
from agentic.core import db
from agentic.core.access import Caller
from responses_api import chat, history
from responses_api.citations import Sources
from responses_api.conversation import Item, hits_of, is_pending, last_question
from responses_api.output import Output, Writer
from responses_api.reply import Call, Reply
from responses_api.schemas import SEARCH_FUNCTION, CreateResponse
from responses_api.tools import Offer, Toolbox, read_queries, usable_queries
from responses_api.window import Window

# Turns in which the model did nothing but make calls that cannot be run.
MAX_WASTED_TURNS = 3
MAX_SHRINKS = 6
_STOPS = {"length": "max_output_tokens", "content_filter": "content_filter"}

Steps = Generator[None]


class Run:
    """One response in the making. Streamed or not, it is made by running `steps` to the end."""

    def __init__(
        self,
        *,
        response_id: str,
        caller: Caller,
        request: CreateResponse,
        toolbox: Toolbox,
        earlier: list[Item],
        given: list[Item],
    ) -> None:
        self.output = Output(response_id, request, len(given))
        self.response: dict[str, Any] = {}  # once it is finished
        self.model_answers = False
        self._id = response_id
        self._caller = caller
        self._request = request
        self._toolbox = toolbox
        self.given = given
        self._question = last_question([*earlier, *given])
        self._sources = Sources(hits_of([*earlier, *given]))
        self._window = Window(request, self._sources, earlier)
        self._call_ids = {item.get("call_id") or item.get("_call_id") for item in earlier + given}
        self._tokens_left = request.max_output_tokens

    def steps(self) -> Steps:
        """Pauses whenever there are events to send, and every tick while the model is silent."""
        db.release_connection()
        status, reason = yield from self._converse()
        self.response = self.output.response(status, reason)
        if self._request.store:
            history.save(self._caller, self.response, self.given, self.output.items)
            db.release_connection()
        self.output.end(self.response)

    def _converse(self) -> Generator[None, None, tuple[str, str | None]]:
        searched = yield from self._search_ahead()
        first, wasted = not searched, 0
        while wasted <= MAX_WASTED_TURNS:
            self.output.turn = f"{self._id}/{len(self.output.items)}"
            offer, first = self._toolbox.offer(first=first), False
            if wasted == MAX_WASTED_TURNS:
                offer = Offer(False, {}, False)
            forced = offer.required and offer.search
            reply, answered = yield from self._ask(offer, silent=forced)
            calls = reply.calls if self._request.parallel_tool_calls else reply.calls[:1]
            if forced and not any(self._can_run(call, offer) for call in calls):
                yield from self._search_question()
                continue
            if reason := _STOPS.get(reply.finish_reason or ""):
                self._hand_over(calls, offer, "incomplete")
                return "incomplete", reason
            searched = yield from self._run_calls(calls, offer, answered=answered)
            if self._hand_over(calls, offer, "completed"):
                return "completed", None
            if not calls or (answered and not offer.search and not offer.functions):
                return "completed", None
            wasted += not searched
            if self._tokens_left is not None:
                self._tokens_left -= reply.usage["output"]
                if self._tokens_left <= 0:
                    return "incomplete", "max_output_tokens"
        return "incomplete", None

    def _ask(self, offer: Offer, *, silent: bool) -> Generator[None, None, tuple[Reply, bool]]:
        """One turn, with fewer passages for as long as the server finds the prompt too long."""
        options = self._request.chat_options() | self._toolbox.chat_options(offer)
        if self._tokens_left is not None:
            options["max_tokens"] = self._tokens_left
        if silent:
            options.pop("response_format", None)  # servers refuse it beside a forced call
        tools, count = options.get("tools", []), len(self.output.items)
        current = [*self.given, *self.output.items]
        messages = self._window.fit(current, tools, searching=offer.search)
        for tries_left in range(MAX_SHRINKS, -1, -1):
            try:
                return (yield from self._listen(options | {"messages": messages}, silent=silent))
            except chat.PromptTooLong as error:
                if not tries_left or len(self.output.items) > count:
                    raise
                refused = messages
                self._window.shrink(refused, tools, error.window)
                messages = self._window.fit(current, tools, searching=offer.search)
                if messages == refused:
                    raise
        raise AssertionError("the last try returns or raises")

    def _listen(
        self, body: dict[str, Any], *, silent: bool
    ) -> Generator[None, None, tuple[Reply, bool]]:
        """The reply, and whether it held an answer. `silent`: one made before a forced search."""
        reply, answered, status = Reply(), False, "incomplete"
        writer = Writer(self.output, self._sources, "content")
        slow_from: float | None = time.monotonic() + chat.TICK_SECONDS
        try:
            with closing(chat.ask(body, reply)) as arrivals:
                for texts in arrivals:
                    self.model_answers |= texts is not None
                    for field, text in texts or ():
                        if silent and field == "content":
                            continue
                        if field != writer.field:
                            writer.close("completed")
                            writer = Writer(self.output, self._sources, field)
                        writer.write(text)
                        answered |= writer.opened and field == "content"
                    if slow_from and time.monotonic() >= slow_from:
                        slow_from = None
                        db.close_connection()
                    yield
            status = "incomplete" if reply.finish_reason in _STOPS else "completed"
        finally:
            writer.close(status)
        self.output.usage.update(reply.usage)
        if not (answered or silent or reply.calls or reply.finish_reason in _STOPS):
            writer = Writer(self.output, self._sources, "content")
            writer.write("")
            writer.close(status)
        return reply, answered

    def _can_run(self, call: Call, offer: Offer) -> bool:
        return call.name in offer.functions or (offer.search and call.name == SEARCH_FUNCTION)

    def _run_calls(
        self, calls: list[Call], offer: Offer, *, answered: bool
    ) -> Generator[None, None, bool]:
        """Run the searches, and tell the model of its mistakes. True if any search ran."""
        searched = False
        for call in calls:
            if call.name in offer.functions:
                continue
            if not self._can_run(call, offer) or not self._toolbox.searches_left:
                if answered and not offer.search and not offer.functions:
                    continue
                error = f"{call.name[:128]} cannot be called now. Answer with what you have."
            elif queries := read_queries(call.arguments):
                yield from self._search(queries, _call_id=self._call_id(call))
                searched = True
                continue
            else:
                error = (
                    'the arguments must be a JSON object such as {"query": "what to look for"}, '
                    f"but were: {call.arguments[:200]}"
                )
            self.output.mistake(
                self._call_id(call), call.name[:128] or "unknown", f"Error: {error}"
            )
        return searched

    def _hand_over(self, calls: list[Call], offer: Offer, status: str) -> bool:
        """Output the calls that are the client's to run. True if there are any."""
        theirs = [call for call in calls if call.name in offer.functions]
        for call in theirs:
            self.output.function_call(self._call_id(call), call.name, call.arguments, status)
        return bool(theirs)

    def _call_id(self, call: Call) -> str:
        """The model's own, unless it gave none or has used it before."""
        usable = 0 < len(call.id) <= 64 and call.id not in self._call_ids
        call_id = call.id if usable else f"call_{secrets.token_hex(12)}"
        self._call_ids.add(call_id)
        return call_id

    def _search_ahead(self) -> Generator[None, None, bool]:
        """The searches that precede the model's first turn. True if there were any."""
        pending = [item for item in self.given if is_pending(item)]
        for item in pending:
            if self._toolbox.searches_left and self._request.tool_choice != "none":
                yield from self._search(usable_queries(item["queries"]))
        if not pending and not config().model.tool_calling and self._toolbox.may_search:
            yield from self._search_question()
        return bool(self.output.items)

    def _search_question(self) -> Steps:
        if queries := usable_queries([self._question or self._request.instructions or ""]):
            yield from self._search(queries)

    def _search(self, queries: list[str], **private: Any) -> Steps:
        searcher = self._toolbox.searcher
        assert searcher
        self._toolbox.searches_left -= 1
        self.output.open_search(queries, **private)
        yield
        try:
            results = searcher.search(queries)
        except Exception:
            self.output.close("failed")
            raise
        hits = results.hits
        self._sources.add(hits)
        self.output.tell("file_search_call.completed")
        self.output.close(
            "completed" if results.complete else "incomplete",
            queries=results.queries or queries,
            _hits=hits,
            _local={hit.file_id for hit in hits if hit.store_id in searcher.local_stores},
        )
        yield
