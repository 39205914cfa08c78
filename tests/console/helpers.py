from urllib.parse import urlencode

from django.test import Client
from selectolax.lexbor import LexborHTMLParser

from agentic.core.models import ApiKey, Project
from files.models import File
from responses_api.models import StoredResponse
from vector_stores.models import FileBatch, VectorStore, VectorStoreFile

PASSWORD = "correct horse battery"
BINARY = bytes(range(256)) * 4

STORES = "/admin/vector_stores/vectorstore/"
FILES = "/admin/vector_stores/vectorstorefile/"
BATCHES = "/admin/vector_stores/filebatch/"
UPLOADS = "/admin/files/file/"
RESPONSES = "/admin/responses_api/storedresponse/"
PROJECTS = "/admin/core/project/"
KEYS = "/admin/core/apikey/"
LOG = "/admin/admin/logentry/"
PLAYGROUND = "/admin/playground/"

SECTIONS = {
    STORES: VectorStore,
    FILES: VectorStoreFile,
    BATCHES: FileBatch,
    UPLOADS: File,
    RESPONSES: StoredResponse,
    PROJECTS: Project,
    KEYS: ApiKey,
}


def every_page():
    """The lists, and the page of each model's first row."""
    details = [f"{url}{model.objects.earliest('pk').pk}/change/" for url, model in SECTIONS.items()]
    return ["/admin/", PLAYGROUND, LOG, *SECTIONS, *details]


class Page:
    def __init__(self, response):
        self.response = response
        self.html = response.content.decode()
        self.tree = LexborHTMLParser(self.html)
        self.text = " ".join(self.tree.body.text().split())

    def texts(self, selector):
        return [" ".join(node.text().split()) for node in self.tree.css(selector)]

    def link(self, selector):
        return self.tree.css_first(selector).attributes["href"]


class Console(Client):
    def __init__(self, user):
        super().__init__()
        self.force_login(user)

    def open(self, url, **query):
        response = self.get(url, query or None, follow=True)
        assert response.status_code == 200, url
        return Page(response)

    def submit(self, url, **fields):
        response = self.post(url, fields, follow=True)
        assert response.status_code == 200, url
        return Page(response)

    def confirm(self, page, **fields):
        """Submits the form of an operation's page, as a browser would."""
        for node in page.tree.css("form.form input[type=hidden]"):
            fields.setdefault(node.attributes["name"], []).append(node.attributes["value"])
        return self.submit(page.response.wsgi_request.get_full_path(), **fields)

    def operate(self, section, pk, operation, **fields):
        return self.confirm(self.open(f"{section}{pk}/{operation}/"), **fields)

    def choose(self, url, action, pks, *, everything=False):
        """Picks rows and an action in a list. Returns the confirmation."""
        selection = {"_selected_action": pks, "select_across": int(everything)}
        return self.submit(url, action=action, index=0, **selection)

    def drop(self, store, filename, content, **extra):
        url = f"{STORES}{store.id}/upload/?{urlencode({'filename': filename})}"
        return self.post(url, content, content_type="application/octet-stream", **extra)


def fill(api, store, add, name="policy"):
    """Something of every kind. `name` goes wherever a user can put text."""
    row = add(store, f"Refunds take nine days. {name}", f"{name}.txt", attributes={name: name})
    failed = add(store, BINARY, f"{name}.bin")
    api.vector_stores.file_batches.create(store.id, file_ids=[row.file_id])
    api.vector_stores.update(store.id, name=name, metadata={name: name})
    tools = [{"type": "file_search", "vector_store_ids": [store.id]}]
    api.responses.create(model="scripted", input=f"refunds {name}", tools=tools)
    return row, failed
