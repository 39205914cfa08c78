"""The rules for remote.base_url, on the validator alone: no connection is made."""

import pytest
from pydantic import ValidationError

from agentic.config import Remote


@pytest.mark.parametrize(
    "url",
    [
        "ftp://8.8.8.8/v1",
        "file:///etc/passwd",
        "8.8.8.8/v1",
        "http://user:hunter2@8.8.8.8/v1",
        "http://@8.8.8.8/v1",
        "http://8.8.8.8/v1?key=hunter2",
        "http://8.8.8.8/v1?",
        "http://8.8.8.8/v1#top",
        "http://8.8.8.8:0/v1",
        "http://8.8.8.8:65536/v1",
        "http://8.8.8.8:http/v1",
        "http://8.8.8.8:/v1",
        "http://[::1/v1",
        "http://[nonsense]/v1",
        "http://[::1]x/v1",
        "http://::1/v1",
        "http://8.8.8.8\\.example/v1",
        "http://8.8.8.8 x/v1",
        "http://8.8.\n8.8/v1",
        "http:///v1",
    ],
)
def test_always_refused(url):
    with pytest.raises(ValidationError, match="base_url") as caught:
        Remote(base_url=url, allow_private_url=True)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "host",
    """localhost stores.example 127.0.0.1 127.0.0.1. 10.0.0.1 172.16.0.1 192.168.1.1 169.254.0.7
    100.64.0.1 0.0.0.0 0.1.2.3 224.0.0.1 2130706433 0177.0.0.1 0x7f.0.0.1 127.1 0 012.0.0.1
    [::1] [::] [fe80::1] [fc00::1] [fec0::1] [::ffff:127.0.0.1] [::ffff:a00:1] [::10.0.0.1]
    [64:ff9b::10.0.0.1] [2002:7f00:1::] １２７.０.０.１""".split(),  # noqa: SIM905
)
def test_needs_allow_private_url(host):
    with pytest.raises(ValidationError, match="allow_private_url"):
        Remote(base_url=f"http://{host}/v1")
    assert Remote(base_url=f"http://{host}/v1", allow_private_url=True).base_url


@pytest.mark.parametrize("host", ["8.8.8.8", "8.8.8.8:8443", "[2606:4700::1111]"])
def test_public_address_is_taken(host):
    assert Remote(base_url=f"https://{host}/v1/").base_url == f"https://{host}/v1"


@pytest.mark.parametrize("name", ["Host", "content-length", "x y"])
def test_headers_of_the_connection_cannot_be_forwarded(name):
    with pytest.raises(ValidationError, match="forward_headers"):
        Remote(forward_headers=[name])
