"""A first run from outside the checkout. CI repeats it on the wheel and on an install from git."""

import re
from pathlib import Path

import pytest

from tests.support.login import cookies_of, log_in
from tests.support.process import CHECKOUT, INSTALLED, install
from tests.support.raw import send


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with install(tmp_path_factory.mktemp("first")) as site, site.serve("--local") as server:
        yield server


def test_a_document_is_found_with_no_settings_and_no_key(server):
    api = server.client("anything")
    file = api.files.create(file=("policy.md", b"Refunds take nine days."), purpose="assistants")
    store = api.vector_stores.create(file_ids=[file.id])
    assert [hit.file_id for hit in api.vector_stores.search(store.id, query="refund")] == [file.id]


def test_the_admin_opens_with_its_static_files(server):
    session = cookies_of(log_in(server))["sessionid"].value
    page = send(server.url, "GET", "/admin/", headers={"Cookie": f"sessionid={session}"})
    assets = re.findall(r'"(/static/[^"]+)"', page.data.decode())

    assert page.status == 200 and assets
    assert {send(server.url, "GET", asset).status for asset in assets} == {200}


@pytest.mark.skipif(not INSTALLED, reason="TEST_INSTALLED is not set")
def test_every_template_is_installed():
    (package,) = Path(INSTALLED).parents[1].glob("lib/python*/site-packages/agentic")
    templates = [path.relative_to(CHECKOUT) for path in CHECKOUT.glob("templates/**/*.html")]
    assert templates and all((package / path).is_file() for path in templates)
