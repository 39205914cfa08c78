"""The tool loop: ask the model, run its searches, and ask again until it has answered."""

import secrets
from collections.abc import Generator
from typing import Any

from agentic.config import config
from agentic.core import db
from agentic.core.access import Caller
from responses_api import history
from responses_api.citations import Sources
from responses_api.conversation import Item, hits_of, is_pending, last_question
from responses_api.output import Output
from responses_api.reply import Call
from responses_api.schemas import SEARCH_FUNCTION, CreateResponse
from responses_api.tools import Offer, Toolbox, read_queries, usable_queries
from responses_api.turn import Steps, Turn
from responses_api.window import Window

# Turns in which the model did nothing but make calls that cannot be run.
MAX_WASTED_TURNS = 3
MALFORMED = 'Error: the arguments must be JSON such as {"query": "what to look for"}, but were: '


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
        db.release_connection()
        status, reason = yield from self._converse()
        self.response = self.output.response(status, reason)
        if self._request.store:
            history.save(self._caller, self.response, self.given, self.output.items)
            db.release_connection()
        self.output.end(self.response)

    def _converse(self) -> Generator[None, None, tuple[str, str | None]]:
        """Returns the response's status, and why it is incomplete."""
        yield from self._search_ahead()
        first, wasted = not self.output.items, 0
        while wasted <= MAX_WASTED_TURNS:
            offer = self._toolbox.offer(first=first, last=wasted == MAX_WASTED_TURNS)
            first, searches_left = False, self._toolbox.searches_left
            turn = yield from self._ask(offer)
            calls = turn.reply.calls[: None if self._request.parallel_tool_calls else 1]
            if offer.forces_search and not any(_is_sound(call, offer) for call in calls):
                yield from self._search_question()
                continue
            if turn.reply.cut_short:
                self._hand_over(calls, offer, "incomplete")
                return "incomplete", turn.reply.cut_short
            if not calls or (turn.answered and not offer.search and not offer.functions):
                return "completed", None
            yield from self._run_calls(calls, offer)
            if self._hand_over(calls, offer, "completed"):
                return "completed", None
            searched = self._toolbox.searches_left < searches_left
            self._toolbox.end_turn(searched=searched)
            wasted += not searched
            if self._tokens_left is not None:
                self._tokens_left -= turn.reply.usage["output"]
                if self._tokens_left <= 0:
                    return "incomplete", "max_output_tokens"
        return "incomplete", None

    def _ask(self, offer: Offer) -> Generator[None, None, Turn]:
        options = self._request.chat_options() | self._toolbox.chat_options(offer)
        if self._tokens_left is not None:
            options["max_tokens"] = self._tokens_left
        if offer.required:
            options.pop("response_format", None)  # servers refuse it beside a forced call
        self.output.turn = f"{self._id}/{len(self.output.items)}"
        turn = Turn(self.output, self._sources, muted=offer.forces_search)
        items = [*self.given, *self.output.items]
        yield from turn.take(options, offer, self._window, items)
        return turn

    def _run_calls(self, calls: list[Call], offer: Offer) -> Steps:
        """Run the searches, and tell the model of its mistakes."""
        for call in calls:
            if call.name in offer.functions:
                continue
            name = call.name[:128] or "unknown"
            if not (name == SEARCH_FUNCTION and offer.search and self._toolbox.searches_left):
                error = f"Error: {name} cannot be called now. Answer with what you have."
                self.output.mistake(self._call_id(call), name, error)
            elif queries := read_queries(call.arguments):
                yield from self._search(queries, _call_id=self._call_id(call))
            else:
                self.output.mistake(self._call_id(call), name, MALFORMED + call.arguments[:200])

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

    def _search_ahead(self) -> Steps:
        """The searches that precede the model's first turn."""
        pending = [item for item in self.given if is_pending(item)]
        for item in pending:
            if self._toolbox.searches_left and self._request.tool_choice != "none":
                yield from self._search(usable_queries(item["queries"]))
        if not pending and not config().model.tool_calling and self._toolbox.may_search:
            yield from self._search_question()

    def _search_question(self) -> Steps:
        if queries := usable_queries([self._question or self._request.instructions or ""]):
            yield from self._search(queries)

    def _search(self, queries: list[str], **private: Any) -> Steps:
        searcher = self._toolbox.searcher
        assert searcher
        self._toolbox.count_search(queries)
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


def _is_sound(call: Call, offer: Offer) -> bool:
    is_search = call.name == SEARCH_FUNCTION and bool(read_queries(call.arguments))
    return is_search or call.name in offer.functions
