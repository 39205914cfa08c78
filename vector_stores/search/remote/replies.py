"""Reads a remote's search reply, trusting nothing in it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from agentic.core.schemas import param_path
from vector_stores.schemas import attribute_value
from vector_stores.search.results import Hit

_Offset = Annotated[int, Field(ge=0, lt=2**31)]
# OGX adds its own bookkeeping to a hit's attributes.
_INTERNAL = ("chunk_", "document_id", "token_count", "metadata_token_count", "file_id", "filename")


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Content(_Part):
    type: str = "text"
    text: str | None = None


class _Hit(_Part):
    file_id: Annotated[str, StringConstraints(max_length=512)]
    filename: Annotated[str, StringConstraints(max_length=4096)] | None = None
    score: float
    content: list[_Content] = Field(fail_fast=True)
    attributes: dict[str, Any] | None = None


class _OurFields(_Part):
    """A hit that has these comes from another copy of this server, and is scored as ours are."""

    chunk_id: Annotated[str, StringConstraints(pattern="^chunk_[0-9a-f]{1,16}$")]
    score: float = Field(ge=0, le=1)
    start_char: _Offset
    end_char: _Offset
    page_start: _Offset | None = None
    page_end: _Offset | None = None
    heading: str = ""
    context: str = ""


class _Page(_Part):
    data: list[_Hit] = Field(fail_fast=True)


def read_hits(reply: Any, store_id: str, limit: int) -> list[Hit]:
    """Raises ValueError, saying where the reply is malformed."""
    try:
        page = _Page.model_validate(reply)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        raise ValueError(f"{param_path(fault['loc']) or 'the reply'}: {fault['msg']}") from None
    pairs = sorted(zip(page.data, reply["data"], strict=True), key=lambda pair: -pair[0].score)
    hits = [_hit(parsed, raw, store_id) for parsed, raw in pairs[:limit]]
    return [hit for hit in hits if hit.text]


def _hit(parsed: _Hit, raw: dict[str, Any], store_id: str) -> Hit:
    attributes = parsed.attributes or {}
    file_id = parsed.file_id
    # OGX puts a document ID in `file_id`, and the file's in the attributes.
    if not file_id.startswith("file-") and isinstance(real := attributes.get("file_id"), str):
        file_id = real[:512]
    if not file_id:
        raise ValueError("a hit has no file_id")
    try:
        ours = _OurFields.model_validate(raw).model_dump(exclude={"score"})
    except ValidationError:
        ours = {}
    from_ogx = not ours and "document_id" in attributes
    return Hit(
        store_id=store_id,
        file_id=_clean(file_id),
        filename=_clean(parsed.filename or file_id),
        score=parsed.score,
        text=_clean("\n".join(part.text for part in parsed.content if part.text)),
        attributes=_attributes(attributes, _INTERNAL if from_ogx else ()),
        remote=True,
        own_scale=bool(ours),
        **{name: _clean(value) for name, value in ours.items()},
    )


def _attributes(attributes: dict[str, Any], hidden: tuple[str, ...]) -> dict[str, Any]:
    """Those that the wire format can carry."""
    kept: dict[str, Any] = {}
    for key, value in attributes.items():
        if len(kept) < 16 and len(key) <= 64 and not key.startswith(hidden):
            try:
                kept[_clean(key)] = _clean(attribute_value(value))
            except ValueError:
                continue
    return kept


def _clean(value: Any) -> Any:
    """Responses store hits, and PostgreSQL stores no U+0000."""
    if isinstance(value, list):
        return [_clean(member) for member in value]
    return value.replace("\0", "") if isinstance(value, str) else value
