"""The bodies and query strings of the vector store routes."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, StringConstraints, ValidationInfo, field_validator

from agentic.config import config
from agentic.core.paging import PageQuery
from agentic.core.schemas import Key, Metadata, Schema
from vector_stores.search.options import MAX_QUERIES, SearchOptions

MAX_ATTRIBUTES = 16
MAX_LIST_MEMBERS = 100
MAX_VALUE_CHARS = 512
AUTO_CHUNKING = {"type": "auto", "size": 800, "overlap": 400}


def attribute_value(value: Any) -> Any:
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    members = value if isinstance(value, list) else [value]
    if len(members) > MAX_LIST_MEMBERS:
        raise ValueError(f"a list holds at most {MAX_LIST_MEMBERS} strings")
    if not all(isinstance(member, str) for member in members):
        raise ValueError("expected a string, a number, a boolean or a list of strings")
    if any(len(member) > MAX_VALUE_CHARS for member in members):
        raise ValueError(f"a string holds at most {MAX_VALUE_CHARS} characters")
    return value


Attributes = Annotated[
    dict[Key, Annotated[Any, PlainValidator(attribute_value)]],
    Field(max_length=MAX_ATTRIBUTES, fail_fast=True),
]
Name = Annotated[str, StringConstraints(max_length=1024)]
FileId = Annotated[str, StringConstraints(max_length=256)]


class ChunkSizes(Schema):
    max_chunk_size_tokens: int = Field(ge=100, le=4096)
    chunk_overlap_tokens: int = Field(ge=0)

    @field_validator("chunk_overlap_tokens")
    @classmethod
    def _at_most_half(cls, overlap: int, info: ValidationInfo) -> int:
        if overlap * 2 > info.data.get("max_chunk_size_tokens", math.inf):
            raise ValueError("must be at most half of max_chunk_size_tokens")
        return overlap

    def stored(self) -> dict[str, Any]:
        return {"size": self.max_chunk_size_tokens, "overlap": self.chunk_overlap_tokens}


class AutoChunking(Schema):
    type: Literal["auto"]

    def stored(self) -> dict[str, Any]:
        return AUTO_CHUNKING


class StaticChunking(Schema):
    type: Literal["static"]
    static: ChunkSizes

    def stored(self) -> dict[str, Any]:
        return {"type": "static", **self.static.stored()}


class ContextSettings(Schema):
    """OGX's fields and defaults."""

    max_chunk_size_tokens: int = Field(default=700, ge=100, le=4096)
    chunk_overlap_tokens: int | None = Field(default=None, ge=0)
    model_id: Name | None = Field(default=None, min_length=1, validate_default=True)
    context_prompt: Annotated[str, StringConstraints(max_length=8192)] | None = None
    timeout_seconds: int | None = Field(default=None, ge=1, le=3600)
    max_concurrency: int | None = Field(default=None, ge=1)

    @field_validator("chunk_overlap_tokens")
    @classmethod
    def _leaves_a_step(cls, overlap: int | None, info: ValidationInfo) -> int | None:
        if overlap and overlap > 0.75 * info.data.get("max_chunk_size_tokens", math.inf):
            raise ValueError("must be at most three quarters of max_chunk_size_tokens")
        return overlap

    @field_validator("model_id")
    @classmethod
    def _has_a_model(cls, model: str | None) -> str | None:
        if not config().model.base_url:
            raise ValueError("contextual chunks need a chat model: set model.base_url")
        if not (model or config().model.default):
            raise ValueError("name a model here, or in the setting model.default")
        return model

    @field_validator("context_prompt")
    @classmethod
    def _has_slots(cls, prompt: str | None) -> str | None:
        slots = ("{{WHOLE_DOCUMENT}}", "{{CHUNK_CONTENT}}")
        if prompt is not None and any(prompt.count(slot) != 1 for slot in slots):
            raise ValueError(f"must hold {' and '.join(slots)}, once each")
        return prompt


class ContextualChunking(Schema):
    type: Literal["contextual"]
    contextual: ContextSettings = Field(default={}, validate_default=True)

    def stored(self) -> dict[str, Any]:
        given = self.contextual.model_dump(exclude_none=True)
        size = given.pop("max_chunk_size_tokens")
        overlap = given.pop("chunk_overlap_tokens", min(400, size * 4 // 7))
        return {"type": "contextual", "size": size, "overlap": overlap, **given}


ChunkingStrategy = Annotated[
    AutoChunking | StaticChunking | ContextualChunking, Field(discriminator="type")
]


def stored_chunking(strategy: ChunkingStrategy | None) -> dict[str, Any] | None:
    """The form that an attachment keeps: `type`, `size` and `overlap`."""
    return strategy.stored() if strategy else None


class StoreExpiry(Schema):
    anchor: Literal["last_active_at"]
    days: int = Field(ge=1, le=365)


class UpdateStore(Schema):
    name: Name | None = None
    description: Annotated[str, StringConstraints(max_length=8192)] | None = None
    metadata: Metadata | None = None
    expires_after: StoreExpiry | None = None

    def changes(self) -> dict[str, Any]:
        """The model fields that the request sets; null clears one."""
        given = self.model_fields_set
        changes: dict[str, Any] = {
            name: getattr(self, name) or "" for name in given & {"name", "description"}
        }
        if "metadata" in given:
            changes["metadata"] = self.metadata or {}
        if "expires_after" in given:
            changes["expires_after_days"] = self.expires_after and self.expires_after.days
        return changes


class CreateStore(UpdateStore):
    file_ids: Annotated[list[FileId], Field(max_length=500)] | None = None
    chunking_strategy: ChunkingStrategy | None = None


class AttachFile(Schema):
    file_id: FileId
    attributes: Attributes | None = None
    chunking_strategy: ChunkingStrategy | None = None


class UpdateAttributes(Schema):
    attributes: Attributes | None


class CreateBatch(Schema):
    file_ids: Annotated[list[FileId], Field(min_length=1, max_length=2000)] | None = None
    files: (
        Annotated[list[AttachFile], Field(min_length=1, max_length=2000, fail_fast=True)] | None
    ) = None
    attributes: Attributes | None = None
    chunking_strategy: ChunkingStrategy | None = None


class FilePageQuery(PageQuery):
    filter: Literal["in_progress", "completed", "failed", "cancelled"] | None = None


class Search(SearchOptions):
    query: Annotated[list[str], Field(min_length=1, max_length=MAX_QUERIES)]

    @field_validator("query", mode="before")
    @classmethod
    def _as_list(cls, query: Any) -> Any:
        if not isinstance(query, str | list):
            raise ValueError("expected a string or a list of strings")
        return [query] if isinstance(query, str) else query
