"""The JSON in an archive. It is checked as strictly as a request: it may come from anyone."""

from typing import Annotated, Any, Literal, Self, TypeVar

import orjson
from pydantic import Field, StringConstraints, model_validator

from agentic.core.bodies import refuse_nul
from agentic.core.errors import ApiError
from agentic.core.schemas import Metadata, Schema
from files.schemas import Filename, Purpose
from vector_stores.archives.container import BadArchive
from vector_stores.models import ORDINAL_BITS
from vector_stores.schemas import Attributes, Name

FORMAT = "agentic-file-search-store"
VERSION = 1
MANIFEST = "manifest.json"
LEFT_OUT = b"null"  # in place of the record of a file that was deleted during the export
MAX_DIMENSIONS = 16_000  # pgvector's

Text = Annotated[str, StringConstraints(max_length=8192)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Moment = Annotated[int, Field(ge=0, lt=2**36)]  # Unix seconds


def member(number: int, name: str) -> str:
    return f"files/{number}/{name}"


class Store(Schema):
    id: Annotated[str, StringConstraints(pattern="^vs_[0-9a-f]{32}$")]
    name: Name
    description: Text
    metadata: Metadata
    expires_after_days: Annotated[int, Field(ge=1, le=365)] | None
    created_at: Moment


class Embedding(Schema):
    endpoint: Text
    model: Annotated[Text, StringConstraints(min_length=1)]
    query_prefix: Text
    document_prefix: Text
    dimensions: Annotated[int, Field(ge=1, le=MAX_DIMENSIONS)] | None


class Manifest(Schema):
    format: str
    version: int
    store: Store
    embedding: Embedding | None
    file_count: Count


class Chunking(Schema):
    type: Literal["auto", "static", "contextual"]
    size: int = Field(ge=100, le=4096)
    overlap: int = Field(ge=0)
    model_id: Name | None = None
    context_prompt: Text | None = None
    timeout_seconds: int | None = Field(default=None, ge=1, le=3600)
    max_concurrency: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _leaves_a_step(self) -> Self:
        if self.overlap > 0.75 * self.size:
            raise ValueError("the overlap is too large for the size")
        return self


class Synced(Schema):
    folder: Text
    path: Text


class StoreFile(Schema):
    id: Annotated[str, StringConstraints(pattern="^file-[0-9a-f]{32}$")]
    filename: Filename
    purpose: Purpose
    size: int = Field(ge=0)
    sha256: str
    created_at: Moment
    expires_at: Moment | None
    attached_at: Moment
    attributes: Attributes
    chunking: Chunking
    status: Literal["in_progress", "completed", "failed", "cancelled"]
    error_code: Literal["", "server_error", "unsupported_file", "invalid_file"]
    error_message: str
    synced: Synced | None
    has_chunks: bool

    @model_validator(mode="after")
    def _chunks_fit_the_status(self) -> Self:
        if self.status != "in_progress" and self.has_chunks != (self.status == "completed"):
            raise ValueError("a finished file has chunks exactly if it is completed")
        return self


class Chunk(Schema):
    start_char: Count
    end_char: Count
    page_start: Count | None
    page_end: Count | None
    heading: str
    context: str
    summary: str


class Chunks(Schema):
    page_starts: list[Count] = Field(fail_fast=True)
    warnings: list[str] = Field(fail_fast=True)
    chunks: list[Chunk] = Field(min_length=1, max_length=2**ORDINAL_BITS - 1, fail_fast=True)


Record = TypeVar("Record", bound=Schema)


def parse(kind: type[Record], name: str, content: bytes) -> Record:
    try:
        data = orjson.loads(content)
    except orjson.JSONDecodeError:
        raise BadArchive(f"{name} is not JSON.") from None
    if kind is Manifest:
        _refuse_other_formats(data)
    try:
        record = kind.parse(data)
        if b"\\u0000" in content:
            refuse_nul(data)
    except ApiError as error:
        raise BadArchive(f"in {name}: {error.message}") from None
    return record


def _refuse_other_formats(data: Any) -> None:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise BadArchive(f"{MANIFEST} does not name our format.")
    if data.get("version") != VERSION:
        raise ApiError(
            f"The archive has format version {str(data.get('version'))[:20]}, and this install "
            f"reads version {VERSION}. Upgrade this install."
        )
