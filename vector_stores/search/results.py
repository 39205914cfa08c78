"""What a search returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Hit:
    store_id: str
    file_id: str
    filename: str
    score: float
    text: str
    attributes: dict[str, Any]
    # A remote store's hits may lack all that follows.
    chunk_id: str | None = None
    start_char: int | None = None
    end_char: int | None = None
    page_start: int | None = None
    page_end: int | None = None
    heading: str = ""
    context: str = ""  # a table's column names
    parts: dict[str, float] = field(default_factory=dict)  # the score's: keyword, semantic, rerank
    remote: bool = False
    own_scale: bool = True  # false if its server scores some other way than we do

    def extensions(self) -> dict[str, Any]:
        """The optional fields that the API adds to OpenAI's."""
        names = ("chunk_id", "start_char", "end_char", "page_start", "page_end")
        fields = {name: getattr(self, name) for name in (*names, "heading", "context")}
        return {name: value for name, value in fields.items() if value not in (None, "")}


@dataclass(slots=True)
class Results:
    hits: list[Hit]  # best first
    queries: list[str]  # what was searched, rewritten queries included
    complete: bool = True  # false if a search was lost, or left out at the cap
