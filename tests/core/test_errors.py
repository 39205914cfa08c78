import openai
import pytest


def test_unknown_route_gets_the_envelope(api):
    with pytest.raises(openai.NotFoundError) as caught:
        api.get("/nothing", cast_to=object)
    assert caught.value.code == "unknown_url"
