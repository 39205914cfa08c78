import openai
import pytest


def test_unknown_route_gets_the_envelope(api):
    with pytest.raises(openai.NotFoundError) as caught:
        api.get("/nothing", cast_to=object)
    assert caught.value.code == "unknown_url"


def test_base_url_without_the_version_is_named(api, server_url):
    with pytest.raises(openai.NotFoundError, match="must end in /v1") as caught:
        api.with_options(base_url=server_url).vector_stores.create()
    assert caught.value.code == "unknown_url"
