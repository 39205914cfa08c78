import pytest

from tests.support.chat import call
from tests.support.remote import FakeRemote
from tests.support.servers import serving


@pytest.fixture
def remote(configure):
    fake = FakeRemote()
    with serving(fake) as url:
        configure("remote", base_url=f"{url}/v1", allow_private_url=True)
        yield fake


@pytest.fixture
def ask(api, chat):
    """A response whose model searches these stores once, and cites the first passage."""

    def ask(store_ids, queries=("refunds",), client=api, headers=None, **tool):
        chat.script = [call("file_search", {"query": queries[0], "queries": list(queries[1:])})]
        return client.responses.create(
            model="scripted",
            input="?",
            tools=[{"type": "file_search", "vector_store_ids": store_ids, **tool}],
            include=["file_search_call.results"],
            extra_headers=headers,
        )

    return ask
