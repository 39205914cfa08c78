"""Reads a JSON Lines file of questions."""

import json
from pathlib import Path
from typing import Annotated, Any

import orjson
from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    StringConstraints,
    model_validator,
)

from agentic.core.errors import ApiError
from agentic.core.schemas import Schema
from vector_stores.search.options import MAX_QUERY_CHARS

Text = Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_QUERY_CHARS)]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else [] if value is None else value


def _graded(value: Any) -> Any:
    names = _listed(value)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names, 1)
    return value


class Question(Schema):
    model_config = ConfigDict(extra="ignore")

    question: Text = Field(validation_alias=AliasChoices("question", "query", "text"))
    # Each with how relevant it is.
    filenames: Annotated[dict[str, PositiveFloat], BeforeValidator(_graded)] = Field(
        default={}, validation_alias=AliasChoices("filenames", "filename", "files")
    )
    # Any one will do.
    answers: Annotated[list[Text], BeforeValidator(_listed)] = Field(
        default=[], validation_alias=AliasChoices("answer", "answers")
    )

    @model_validator(mode="after")
    def _expects_something(self) -> "Question":
        if not (self.filenames or self.answers):
            raise ValueError('a question needs "filenames", "answer" or both')
        return self


def read(path: Path) -> list[Question]:
    try:
        # From bytes, the standard decoder tells UTF-8, -16 and -32 apart, as JSON allows.
        content = path.read_bytes()
        lines = content.decode(json.detect_encoding(content)).split("\n")
    except OSError as error:
        raise ApiError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ApiError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    questions = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                questions.append(Question.parse(orjson.loads(line)))
        except orjson.JSONDecodeError:
            raise ApiError(f"{path}, line {number}: expected one JSON object a line.") from None
        except ApiError as error:
            raise ApiError(f"{path}, line {number}: {error.message}") from None
    if not questions:
        raise ApiError(f"{path} holds no questions.")
    return questions
