"""Items, as the API shows them, with private fields whose names start with an underscore.

`_turn`     the model turn that made the item
`_call_id`  the model's ID for a search
`_hits`     what a search found, best first; missing if that is not known
`_local`    the IDs of those files that are in this database, and so can be deleted
`_text`     an `input_file` part's text, and `_url` an image file's; missing once it is deleted
`_field`    the name under which the model server sends reasoning

An item of type `_mistake` is a call that was answered with an error. Only the model sees it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from responses_api.models import RESPONSE_PREFIX
from vector_stores.search.results import Hit

Item = dict[str, Any]

SEARCH = "file_search_call"
MISTAKE = "_mistake"
_PREFIXES = {"message": "msg", SEARCH: "fs", "function_call": "fc", "reasoning": "rs"}
_POSITION_DIGITS = 5


def item_id(kind: str, response_id: str, position: int) -> str:
    """It holds the response's ID, so that a reference to an item needs no table of items."""
    suffix = response_id.removeprefix(RESPONSE_PREFIX)
    return f"{_PREFIXES.get(kind, 'fco')}_{suffix}{position:0{_POSITION_DIGITS}x}"


def response_of(item_id: str) -> str:
    return RESPONSE_PREFIX + item_id.partition("_")[2][:-_POSITION_DIGITS]


def text_part(text: str, annotations: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


def parts_field(item: Item) -> str:
    return "output" if item["type"] == "function_call_output" else "content"


def parts_of(item: Item) -> list[dict[str, Any]]:
    parts = item.get(parts_field(item))
    return parts if isinstance(parts, list) else []


def text_of(item: Item) -> str:
    return "\n".join(part["text"] for part in parts_of(item) if "text" in part)


def hits_of(items: Iterable[Item]) -> Iterator[Hit]:
    return (hit for item in items for hit in item.get("_hits", ()))


def is_pending(item: Item) -> bool:
    return item["type"] == SEARCH and item["status"] in ("in_progress", "searching")


def last_question(items: Sequence[Item]) -> str:
    texts = (text_of(item).strip() for item in reversed(items) if item.get("role") == "user")
    return next(filter(None, texts), "")


def without(item: Item, private: str | tuple[str, ...]) -> Item:
    """A copy less the fields, its parts' too, whose names start with `private`."""
    copy = {name: value for name, value in item.items() if not name.startswith(private)}
    if parts := parts_of(item):
        copy[parts_field(item)] = [without(part, private) for part in parts]
    return copy


def present_item(item: Item, *, results: bool) -> Item:
    shown = without(item, "_")
    if item["type"] == SEARCH:
        known = results and "_hits" in item
        shown["results"] = [_result(hit) for hit in item["_hits"]] if known else None
    return shown


def present(items: Iterable[Item], *, results: bool) -> list[Item]:
    return [present_item(item, results=results) for item in items if item["type"] != MISTAKE]


def _result(hit: Hit) -> dict[str, Any]:
    names = ("file_id", "filename", "score", "text", "attributes")
    return {name: getattr(hit, name) for name in names} | hit.extensions()
