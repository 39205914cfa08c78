"""Checks replies against OpenAI's schema, where ../shared has it."""

import functools
import json
import re
from pathlib import Path

import jsonschema
import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
SPEC_PATH = SHARED / "contract" / "openai-subset.json"
needs_shared = pytest.mark.skipif(not SPEC_PATH.exists(), reason="../shared is not here")


@functools.cache
def spec():
    """The schema, with the allowances that the wire contract makes."""
    document = json.loads(SPEC_PATH.read_text().replace('"oneOf"', '"anyOf"'))
    schemas = document["components"]["schemas"]
    for name in ("VectorStoreSearchResultItem", "VectorStoreSearchResultsPage"):
        del schemas[name]["additionalProperties"]
    for schema in schemas.values():
        for name in {"first_id", "last_id"} & schema.get("properties", {}).keys():
            schema["properties"][name] = {"type": ["string", "null"]}
    schemas["OpenAIFile"]["properties"]["purpose"]["enum"].append("evals")
    attribute = schemas["VectorStoreFileAttributes"]["anyOf"][0]["additionalProperties"]
    attribute["anyOf"].append({"type": "array", "items": {"type": "string"}})
    return document


def validate(instance, schema):
    """`schema` is a schema, or the name of one."""
    if not SPEC_PATH.exists():
        return
    if isinstance(schema, str):
        schema = {"$ref": f"#/components/schemas/{schema}"}
    jsonschema.Draft202012Validator({**schema, "components": spec()["components"]}).validate(
        instance
    )


def check_reply(response):
    """An event hook for the SDK's HTTP client."""
    path = response.request.url.path.removeprefix("/v1")
    is_json = response.headers.get("content-type") == "application/json"
    if not SPEC_PATH.exists() or (response.status_code == 200 and not is_json):
        return
    response.read()
    if response.status_code != 200:
        validate(response.json(), "ErrorResponse")
        return
    for template, operations in spec()["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
            success = operations[response.request.method.lower()]["responses"]["200"]
            if "content" in success:  # deleting a response has none
                validate(response.json(), success["content"]["application/json"]["schema"])
