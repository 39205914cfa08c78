"""From a request to a run: everything that can be refused is refused here."""

from agentic.config import config
from agentic.core.access import Caller
from agentic.core.errors import ApiError, not_found
from agentic.core.ids import is_id, new_id
from agentic.core.schemas import invalid
from responses_api import attachments, catalog, history
from responses_api.conversation import SEARCH, Item, is_pending, item_id, response_of
from responses_api.inputs import read_input
from responses_api.loop import Run
from responses_api.models import RESPONSE_PREFIX
from responses_api.schemas import CreateResponse
from responses_api.tools import Toolbox, usable_queries


def prepare(caller: Caller, request: CreateResponse) -> Run:
    given = read_input(request.input)
    toolbox = Toolbox(caller, request)
    earlier = _earlier_items(caller, request.previous_response_id)
    if not given and not earlier:
        raise _missing("input")
    _recall(caller, given)
    _check_calls(earlier, given)
    _check_pending_searches(given, toolbox)
    catalog.model_server()
    request.model = request.model or config().model.default
    if not request.model:
        raise _missing("model")
    attachments.read_files(caller, given, earlier)
    response_id = new_id(RESPONSE_PREFIX)
    _name_items(response_id, earlier, given)
    return Run(
        response_id=response_id,
        caller=caller,
        request=request,
        toolbox=toolbox,
        earlier=earlier,
        given=given,
    )


def _missing(param: str) -> ApiError:
    message = f"Missing required parameter: '{param}'."
    return ApiError(message, param=param, code="missing_required_parameter")


def _earlier_items(caller: Caller, previous_id: str | None) -> list[Item]:
    if previous_id is None:
        return []
    if not (rows := history.chain(caller, previous_id)):
        raise ApiError(
            f"No previous response found with ID {previous_id[:100]!r}.",
            param="previous_response_id",
            code="previous_response_not_found",
        )
    return [item for row in rows for item in (*row.input, *row.output)]


def _recall(caller: Caller, given: list[Item]) -> None:
    """Look up references, and the passages of searches that are replayed without them."""
    wanted = {
        index: item["id"]
        for index, item in enumerate(given)
        if item["type"] == "item_reference"
        or (
            item["type"] == SEARCH and "id" in item and "_hits" not in item and not is_pending(item)
        )
    }
    if not wanted:
        return
    response_ids = {r for r in map(response_of, wanted.values()) if is_id(r, RESPONSE_PREFIX)}
    rows = history.restore(list(history.visible(caller).filter(pk__in=response_ids)))
    known = {item["id"]: item for row in rows for item in (*row.input, *row.output)}
    for index, wanted_id in wanted.items():
        # Popped, so that a small request cannot multiply a large item.
        if item := known.pop(wanted_id, None):
            given[index] = item
        elif given[index]["type"] == "item_reference":
            raise not_found("item", wanted_id, param=f"input[{index}].id")


def _check_calls(earlier: list[Item], given: list[Item]) -> None:
    """Each function call needs one output, after it."""
    awaited: dict[str, bool] = {}  # whether the call was whole, and so must be answered
    for index, item in enumerate([*earlier, *given], -len(earlier)):
        if item["type"] == "function_call":
            awaited[item["call_id"]] = item["status"] == "completed"
        elif item["type"] == "function_call_output":
            called = awaited.pop(item["call_id"], None) is not None
            if not called and index >= 0:  # an earlier one's call may have been deleted
                reason = f"no function call with the call_id {item['call_id']!r} awaits an output"
                raise invalid(f"input[{index}].call_id", reason)
    if call_id := next((call_id for call_id, whole in awaited.items() if whole), None):
        raise invalid("input", f"the function call {call_id!r} has no function_call_output")


def _check_pending_searches(given: list[Item], toolbox: Toolbox) -> None:
    for index, item in enumerate(given):
        if is_pending(item) and not toolbox.searcher:
            raise invalid(f"input[{index}]", "an unfinished search needs the file_search tool")
        if is_pending(item) and not usable_queries(item["queries"]):
            raise invalid(f"input[{index}].queries", "an unfinished search needs a query")


def _name_items(response_id: str, earlier: list[Item], given: list[Item]) -> None:
    """IDs are cursors, so no two items may share one."""
    taken = {item["id"] for item in earlier}
    for position, item in enumerate(given):
        if "id" not in item or item["id"] in taken:
            item["id"] = item_id(item["type"], response_id, position)
        taken.add(item["id"])
