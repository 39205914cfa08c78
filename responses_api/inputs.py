"""A request's `input`, validated and brought into the form that `input_items` lists."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from agentic.core.schemas import FailFastList, invalid
from responses_api.conversation import Item, text_part
from responses_api.schemas import JsonObject, Name, Options
from vector_stores.search.options import MAX_QUERIES, MAX_QUERY_CHARS
from vector_stores.search.results import Hit

MAX_ITEMS = 10_000


class Replayed(Options):
    """SDKs add fields of their own to the items that they send back."""

    model_config = ConfigDict(extra="ignore")


class InputText(Replayed):
    type: Literal["input_text"]
    text: str


class Citation(Replayed):
    type: Literal["file_citation"]
    file_id: str
    filename: str
    index: int


class OutputText(Replayed):
    type: Literal["output_text"]
    text: str
    annotations: FailFastList[Citation] = []


class Refusal(Replayed):
    type: Literal["refusal"]
    refusal: str


class InputImage(Options):
    type: Literal["input_image"]
    image_url: str | None = Field(default=None, pattern=r"^(?i:https?://|data:)")
    file_id: Name | None = None
    detail: Literal["low", "high", "auto", "original"] = "auto"

    @model_validator(mode="after")
    def _one_source(self) -> "InputImage":
        if (self.image_url is None) == (self.file_id is None):
            raise ValueError("give either image_url or file_id")
        return self


class InputFile(Options):
    type: Literal["input_file"]
    file_id: Name
    filename: str | None = None
    detail: Literal["low", "high", "auto"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _by_id(cls, data: Any) -> Any:
        for name in ("file_data", "file_url"):
            if isinstance(data, dict) and data.get(name) is not None:
                raise ValueError(f"{name} is not supported: upload the file and give its file_id")
        return data


Given = InputText | InputImage | InputFile


class InputItem(Replayed):
    id: Name | None = None

    def item(self) -> Item:
        return self.given() | {"status": "completed"}


class Message(InputItem):
    type: Literal["message"] = "message"
    role: Literal["user", "system", "developer", "assistant"]
    content: (
        str | FailFastList[Annotated[Given | OutputText | Refusal, Field(discriminator="type")]]
    )

    @model_validator(mode="after")
    def _media_from_users(self) -> "Message":
        if self.role != "user" and any(isinstance(p, InputImage | InputFile) for p in self.content):
            raise ValueError("only a user's message can hold images and files")
        return self

    def item(self) -> Item:
        item = super().item()
        parts = [{"text": self.content}] if isinstance(self.content, str) else item["content"]
        return item | {"content": [self._part(part) for part in parts]}

    def _part(self, part: dict[str, Any]) -> dict[str, Any]:
        if (text := part.get("text", part.get("refusal"))) is None:
            return part
        if self.role == "assistant":
            return text_part(text, part.get("annotations", []))
        return {"type": "input_text", "text": text}


class FunctionCall(InputItem):
    type: Literal["function_call"]
    call_id: Name
    name: Name
    arguments: str


class FunctionOutput(InputItem):
    type: Literal["function_call_output"]
    call_id: Name
    output: str | FailFastList[Annotated[InputText | InputFile, Field(discriminator="type")]]


class Result(Replayed):
    file_id: Name
    filename: str = ""
    score: float = 0
    text: str = ""
    attributes: JsonObject = {}
    chunk_id: str | None = None
    start_char: int | None = Field(default=None, ge=0, le=2**40)
    end_char: int | None = None
    page_start: int | None = None
    page_end: int | None = None
    heading: str = ""
    context: str = ""


class SearchCall(InputItem):
    type: Literal["file_search_call"]
    status: Literal["in_progress", "searching", "completed", "incomplete", "failed"] = "completed"
    queries: list[Annotated[str, Field(max_length=MAX_QUERY_CHARS)]] = Field(
        default=[], max_length=MAX_QUERIES * 8
    )
    results: FailFastList[Result] | None = Field(default=None, max_length=50)

    def item(self) -> Item:
        item = self.model_dump(exclude_none=True, exclude={"results"})
        if self.results is not None:
            item["_hits"] = [Hit(store_id="", **dict(result)) for result in self.results]
        return item


class Thought(Replayed):
    type: Literal["summary_text", "reasoning_text"]
    text: str


class ReasoningItem(InputItem):
    type: Literal["reasoning"]
    summary: FailFastList[Thought] = []
    content: FailFastList[Thought] = []


class Reference(InputItem):
    type: Literal["item_reference"] = "item_reference"
    id: Name


KINDS: dict[str, type[InputItem]] = {
    "message": Message,
    "function_call": FunctionCall,
    "function_call_output": FunctionOutput,
    "file_search_call": SearchCall,
    "reasoning": ReasoningItem,
    "item_reference": Reference,
}


def read_input(given: str | list[Any]) -> list[Item]:
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if len(given) > MAX_ITEMS:
        raise invalid("input", f"at most {MAX_ITEMS:,} items are allowed")
    return [_read_item(data, f"input[{index}]") for index, data in enumerate(given)]


def _read_item(data: Any, at: str) -> Item:
    if not isinstance(data, dict):
        raise invalid(at, "expected an object")
    kind = data.get("type") or ("item_reference" if data.keys() - {"type"} == {"id"} else "message")
    if not isinstance(kind, str) or kind not in KINDS:
        raise invalid(f"{at}.type", f"{str(kind)[:64]!r} is not one of {', '.join(KINDS)}")
    return KINDS[kind].parse(data, at=at).item()
