import io
import json

import openai
import pytest
from django.core.management import CommandError, call_command

from agentic.core.access import LOCAL_MODE_VARIABLE
from agentic.core.models import ApiKey, Project
from tests.support.raw import send


def keys(*arguments):
    output = io.StringIO()
    call_command("keys", *arguments, stdout=output)
    return output.getvalue().removesuffix("\n")


@pytest.fixture
def local(monkeypatch, project):
    monkeypatch.setenv(LOCAL_MODE_VARIABLE, "1")


@pytest.mark.parametrize(
    "header", [None, "Bearer", "Bearer sk-afs-wrong", "Basic YTpi", "Bearer é"]
)
def test_a_call_needs_a_known_key(server_url, project, header):
    reply = send(server_url, "GET", "/v1/files", headers=header and {"Authorization": header})
    assert (reply.status, reply.json()["error"]["code"]) == (401, "invalid_api_key")


def test_health_needs_no_key(server_url, project):
    assert send(server_url, "GET", "/health").json() == {"status": "ok"}


def test_a_key_opens_its_project_and_is_not_stored(client_for, upload):
    file = upload("text")
    same, other = keys("create", "app"), keys("create", "app", "--project", "legal")

    assert client_for(same).files.list().data == [file]
    assert client_for(other).files.list().data == []
    assert same not in str(list(ApiKey.objects.values())) + keys("list") + keys("list", "--json")
    (listed,) = json.loads(keys("list", "--project", "legal", "--json"))
    assert listed["name"] == "app" and listed["last_used_at"]


@pytest.mark.parametrize("by", ["id", "name", "key"])
def test_a_revoked_key_stops_at_once(client_for, api, by):
    created = json.loads(keys("create", "app", "--json"))
    client = client_for(created["key"])
    client.files.list()

    keys("revoke", str(created[by]))

    with pytest.raises(openai.AuthenticationError, match="revoked"):
        client.files.list()
    assert api.files.list().data == []


def test_revoking_never_guesses(project):
    keys("create", "app")
    keys("create", "app", "--project", "legal")
    for name, cause in [("app", "Several keys"), ("none", "No key"), ("9" * 30, "No key")]:
        with pytest.raises(CommandError, match=cause):
            keys("revoke", name)
    keys("revoke", "app", "--project", "legal")
    assert ApiKey.objects.get(revoked_at=None).project == project


def test_a_refused_key_leaves_no_project(project):
    for arguments in [("--project", "a b"), ("--project", "new", "--store", "none")]:
        with pytest.raises(CommandError):
            keys("create", "app", *arguments)
    assert list(Project.objects.all()) == [project]


def test_a_key_for_one_store_only_searches_it(api, client_for):
    public, private = (api.vector_stores.create(name=name) for name in ("public", "private"))
    client = client_for(keys("create", "site", "--store", "public"))

    assert client.vector_stores.search(public.id, query="refunds").data == []
    with pytest.raises(openai.NotFoundError):
        client.vector_stores.search(private.id, query="refunds")
    with pytest.raises(openai.PermissionDeniedError):
        client.files.list()


def test_local_mode_serves_this_machine_as_the_default_project(local, client_for, upload, stranger):
    file = upload("text")
    assert client_for("anything").files.list().data == [file]
    assert stranger.files.list().data == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "example.com"}, 401),
        ({"Host": "127.0.0.1.example.com"}, 401),
        ({"Host": "localhost:8080", "Origin": "http://localhost:3000"}, 401),
        ({"Origin": "https://example.com"}, 401),
        ({"Origin": "null"}, 401),
        ({"Sec-Fetch-Site": "cross-site"}, 401),
        ({"X-Forwarded-For": "127.0.0.1"}, 401),
        ({"X-Forwarded-Host": "example.com"}, 401),
        ({"X-Real-IP": "192.0.2.1"}, 401),
        ({"Forwarded": "for=192.0.2.1"}, 401),
    ],
)
def test_local_mode_refuses_proxies_and_other_sites(local, server_url, headers, status):
    assert send(server_url, "GET", "/v1/files", headers=headers).status == status


def test_local_mode_still_asks_for_the_admins_login(local, server_url):
    assert send(server_url, "GET", "/admin/").headers["location"].startswith("/admin/login/")
