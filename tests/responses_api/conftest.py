import functools

import pytest

from tests.responses_api.helpers import POLICY, check_events, tool_for


@pytest.fixture
def policy(store, ingest):
    return ingest(store, POLICY, filename="policy.txt")


@pytest.fixture
def say(api, chat):
    """A response with no tools."""
    return functools.partial(api.responses.create, model="scripted", input="Hello")


@pytest.fixture
def ask(say, store):
    """A response that may search the store."""
    return functools.partial(say, input="How long do refunds take?", tools=[tool_for(store)])


@pytest.fixture(params=["whole", "streamed"])
def either(request, ask):
    """`ask`, and again as a stream whose events are checked."""
    if request.param == "whole":
        return ask
    return lambda **options: check_events(ask(stream=True, **options))[-1].response
