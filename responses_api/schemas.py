"""The request to create a response. Its `input` is read by responses_api.inputs."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from agentic.core.schemas import FailFastList, Metadata, Schema
from vector_stores.search.options import SearchOptions

SEARCH_FUNCTION = "file_search"
RESULTS = "file_search_call.results"
MAX_SCHEMA_DEPTH = 100
# All but the first ask for more of items that this server never makes, or already gives whole.
Include = Literal[
    "file_search_call.results",
    "reasoning.encrypted_content",
    "message.input_image.image_url",
    "web_search_call.results",
    "web_search_call.action.sources",
    "computer_call_output.output.image_url",
    "code_interpreter_call.outputs",
]


def _shallow(value: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [value]
    for _ in range(MAX_SCHEMA_DEPTH):
        children = (v for p in level for v in (p.values() if isinstance(p, dict) else p))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return value
    raise ValueError(f"nested more than {MAX_SCHEMA_DEPTH} levels deep")


JsonObject = Annotated[dict[str, Any], AfterValidator(_shallow)]
Name = Annotated[str, Field(min_length=1, max_length=256)]


class Options(Schema):
    """Clients send null for what they leave unset."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if value is not None}

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, by_alias=True)


class FileSearchTool(Options, SearchOptions):
    type: Literal["file_search"]
    vector_store_ids: list[Name] = Field(min_length=1, max_length=1000)
    max_num_results: int = Field(default=20, ge=1, le=50)


class FunctionTool(Options):
    type: Literal["function"]
    name: str = Field(pattern=r"^[\w.-]{1,128}$")
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool | None = None
    defer_loading: Literal[False] | None = None


class SearchChoice(Options):
    type: Literal["file_search"]


class FunctionChoice(Options):
    type: Literal["function"]
    name: Name


Choice = Annotated[SearchChoice | FunctionChoice, Field(discriminator="type")]


class AllowedTools(Options):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"]
    tools: FailFastList[Choice] = Field(min_length=1)


class PlainFormat(Options):
    type: Literal["text", "json_object"]


class SchemaFormat(Options):
    type: Literal["json_schema"]
    name: Name
    description: str | None = None
    definition: JsonObject = Field(alias="schema")
    strict: bool | None = None


class Text(Options):
    format: PlainFormat | SchemaFormat = Field(
        default_factory=lambda: PlainFormat(type="text"), discriminator="type"
    )
    verbosity: Literal["low", "medium", "high"] | None = None


class Reasoning(Options):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None


class StreamOptions(Options):
    include_obfuscation: bool | None = None
    include_usage: bool | None = None


class Sampling(Options):
    """Passed to the model server under the same names."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    top_k: int | None = None
    min_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = None
    stop: str | FailFastList[str] | None = None
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    repetition_penalty: float | None = Field(default=None, gt=0)
    chat_template_kwargs: JsonObject | None = None


class CreateResponse(Sampling):
    model: Name | None = None
    input: str | list[Any] = []
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: FailFastList[Annotated[FileSearchTool | FunctionTool, Field(discriminator="type")]] = (
        Field(default=[], max_length=512)
    )
    tool_choice: (
        Annotated[SearchChoice | FunctionChoice | AllowedTools, Field(discriminator="type")]
        | Literal["auto", "none", "required"]
    ) = "auto"
    parallel_tool_calls: bool = True
    max_tool_calls: int | None = Field(default=None, ge=0)
    max_output_tokens: int | None = Field(default=None, ge=1, le=2**31)
    text: Text = Field(default_factory=Text)
    reasoning: Reasoning | None = None
    truncation: Literal["auto", "disabled"] = "disabled"
    include: FailFastList[Include] = []
    metadata: Metadata = {}
    store: bool = True
    stream: bool = False
    stream_options: StreamOptions | None = None
    background: Literal[False] = False
    top_logprobs: Literal[0] = 0
    # Labels and hints, which change no answer.
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: Literal["in_memory", "24h"] | None = None
    service_tier: Literal["auto", "default"] | None = None

    def echo(self) -> dict[str, Any]:
        """The part of the response object that repeats the request."""
        always = ["model", "instructions", "previous_response_id", "temperature", "top_p"]
        always += ["parallel_tool_calls", "max_tool_calls", "max_output_tokens", "truncation"]
        always += ["metadata", "store", "background"]
        labels = ("user", "safety_identifier", "prompt_cache_key")
        choice = self.tool_choice
        return {
            **{name: getattr(self, name) for name in always},
            **{name: value for name in labels if (value := getattr(self, name)) is not None},
            "tools": [_echo_tool(tool) for tool in self.tools],
            "tool_choice": choice if isinstance(choice, str) else choice.given(),
            "text": self.text.given(),
            "reasoning": self.reasoning.given() if self.reasoning else None,
        }

    def chat_options(self) -> dict[str, Any]:
        """What every turn's Chat Completions request takes from this one."""
        options = {name: getattr(self, name) for name in ("model", *Sampling.model_fields)}
        options["reasoning_effort"] = self.reasoning.effort if self.reasoning else None
        options["verbosity"] = self.text.verbosity
        shape = self.text.format.given()
        if (kind := shape.pop("type")) != "text":
            options["response_format"] = {"type": kind} | ({kind: shape} if shape else {})
        return {name: value for name, value in options.items() if value is not None}


def _echo_tool(tool: FileSearchTool | FunctionTool) -> dict[str, Any]:
    if isinstance(tool, FunctionTool):
        return {"parameters": None, "strict": None} | tool.given()
    return tool.model_dump(exclude_defaults=True) | {"max_num_results": tool.max_num_results}
