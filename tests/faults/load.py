"""Mixed load that knows what every answer must be.

Clients share stores, but each has files of its own, and repeats a request until it is acknowledged.
So it always knows the state of its files, whichever replica it asks next.
"""

import random
import threading
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field

from tests.support.raw import multipart
from tests.support.stores import MODES, static

WORDS = ["river", "stone", "window", "garden", "letter", "bridge", "market", "winter", "engine"]
EVERYWHERE = "apple"  # in every chunk
MOST_FILES = 20  # of one client
WEIGHTS = {
    "upload": 4,
    "upload_large": 0.2,
    "attach": 4,
    "batch": 1.5,
    "retag": 1,
    "detach": 1,
    "delete": 1.5,
    "download": 1,
    "search_for_one": 4,
    "search_all": 2,
    "passing_store": 0.5,
}


def content_of(name):
    """Made from the name, so that a file whose upload got no answer can be checked too."""
    rng = random.Random(name)
    if name.endswith(".bin"):
        return rng.randbytes(1_200_000)  # too large to be held in memory
    phrases = (f"{' '.join(rng.sample(WORDS, 3))} {EVERYWHERE}" for _ in range(rng.randint(1, 400)))
    return " ".join(phrases).encode()


@dataclass(eq=False)
class File:
    id: str
    name: str
    tags: dict = field(default_factory=dict)  # for each store that it is in, its attribute `tag`


def hits_of(api, store, file, mode, via=None):
    only = {"type": "eq", "key": "name", "value": file.name}
    body = {"query": EVERYWHERE, "search_mode": mode, "filters": only, "max_num_results": 50}
    return api.call("POST", f"/vector_stores/{store}/search", body, via=via)["data"]


def check_search(api, store, file, mode, via=None):
    """A file is found whole and once, or not at all, as its status says. Returns the status."""
    row = api.call("GET", f"/vector_stores/{store}/files/{file.id}", or_status=404)
    status = row["status"] if row else "absent"
    what = f"{file.id} ({status}) in {store}, by {mode} search,"
    assert bool(row) == (store in file.tags), f"{what} is not what was acknowledged"
    hits = sorted(hits_of(api, store, file, mode, via), key=lambda hit: hit["start_char"])
    if status == "completed" or (hits and status == "in_progress"):
        found = "".join(hit["content"][0]["text"] for hit in hits).replace(" ", "")
        whole = content_of(file.name).decode().replace(" ", "")
        assert found == whole, f"{what} gave {len(found)} of {len(whole)} letters"
        tags = {hit["attributes"]["tag"] for hit in hits}
        assert tags == {file.tags[store]}, f"{what} has old attributes"
    else:
        assert not hits, f"{what} was found"
    if status == "failed":  # which only the repeated death of its worker excuses
        assert "worker died" in row["last_error"]["message"], f"{what}: {row['last_error']}"
    return status


class Client:
    def __init__(self, load, seed):
        self.load, self.api = load, load.api
        self.seed, self.rng = seed, random.Random(seed)
        self.files = []

    def act(self):
        [action] = self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        if not self.files or len(self.files) > MOST_FILES:
            action = "delete" if self.files else "upload"
        file = self.rng.choice(self.files or [None])
        stores = self.load.stores
        if action in ("retag", "detach", "search_for_one"):
            stores = list(file.tags) or stores
        getattr(self, action)(self.rng.choice(stores), file)
        self.load.actions[action] += 1

    def upload(self, *_):
        self.files.append(self._upload("txt"))

    def upload_large(self, *_):
        self.load.large.append(self._upload("bin"))

    def _upload(self, suffix):
        name = f"{self.seed}-{self.rng.getrandbits(48):x}.{suffix}"
        file = (f'name="file"; filename="{name}"', content_of(name))
        form = multipart(('name="purpose"', b"assistants"), file)
        return File(self.api.call("POST", "/files", form)["id"], name)

    def _request(self, store, file):
        file.tags[store] = self.rng.randrange(10**6)
        attributes = {"name": file.name, "tag": file.tags[store]}
        return {"file_id": file.id, "attributes": attributes, "chunking_strategy": static(100)}

    def attach(self, store, file):
        self.api.call("POST", f"/vector_stores/{store}/files", self._request(store, file))
        self.search_for_one(store, file)

    def batch(self, store, _=None, *, cancel=None):
        files = [self._request(store, file) for file in self.files[-8:]]
        batch = self.api.call("POST", f"/vector_stores/{store}/file_batches", {"files": files})
        if self.rng.random() < 0.4 if cancel is None else cancel:
            self.api.call("POST", f"/vector_stores/{store}/file_batches/{batch['id']}/cancel")

    def retag(self, store, file):
        if store in file.tags:
            body = {"attributes": self._request(store, file)["attributes"]}
            self.api.call("POST", f"/vector_stores/{store}/files/{file.id}", body)
            self.search_for_one(store, file)

    def detach(self, store, file):
        self.api.call("DELETE", f"/vector_stores/{store}/files/{file.id}", or_status=404)
        file.tags.pop(store, None)
        self.search_for_one(store, file)

    def delete(self, store, file):
        self.files.remove(file)
        self.api.call("DELETE", f"/files/{file.id}", or_status=404)
        file.tags.clear()
        self.load.deleted.add(file.id)
        self.search_for_one(store, file)

    def download(self, _, file):
        content = self.api.call("GET", f"/files/{file.id}/content")
        assert content == content_of(file.name), f"{file.id} is not what was uploaded"

    def search_for_one(self, store, file):
        check_search(self.api, store, file, self.rng.choice(MODES))

    def search_all(self, store, _):
        gone = self.load.deleted | {file.id for file in self.files if store not in file.tags}
        query = " ".join(self.rng.sample(WORDS, 2))
        body = {"query": query, "search_mode": self.rng.choice(MODES), "max_num_results": 50}
        hits = self.api.call("POST", f"/vector_stores/{store}/search", body)["data"]
        assert not gone & {hit["file_id"] for hit in hits}, f"{store} gave a deleted file"
        places = {(hit["file_id"], hit["start_char"]) for hit in hits}
        assert len(places) == len(hits), f"{store} gave a chunk twice"

    def passing_store(self, *_):
        """Deleted while its files are being ingested."""
        store = self.api.call("POST", "/vector_stores", {"name": "passing"})["id"]
        body = {"file_ids": [file.id for file in self.files[:8]]}
        self.api.call("POST", f"/vector_stores/{store}/file_batches", body)
        self.load.stopping.wait(self.rng.uniform(0, 0.6))
        self.api.call("DELETE", f"/vector_stores/{store}", or_status=404)
        self.load.deleted.add(store)


class Load:
    """Runs while its `with` block does. What goes wrong is in `api.violations`."""

    def __init__(self, api, *, seed=0, clients=8, stores=3, pause=0.0):
        self.api = api
        self.stores = [
            api.call("POST", "/vector_stores", {"name": "shared"})["id"] for _ in range(stores)
        ]
        self.clients = [Client(self, f"{seed}-{number}") for number in range(clients)]
        self.large = []
        self.deleted = set()  # the IDs of files and stores
        self.actions = Counter(dict.fromkeys(WEIGHTS, 0))
        self.stopping = threading.Event()
        self._pause = pause
        self._threads = [
            threading.Thread(target=self._run, args=[each], daemon=True) for each in self.clients
        ]

    @property
    def files(self):
        return [file for client in self.clients for file in client.files]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, kind, *details):
        self.stopping.set()
        for thread in self._threads:
            thread.join(0 if kind else None)

    def await_actions(self, count, *, seconds):
        """Returns after that many more, or when the time is up."""
        goal, deadline = self.actions.total() + count, time.monotonic() + seconds
        while self.actions.total() < goal and time.monotonic() < deadline:
            time.sleep(0.05)

    def _run(self, client):
        while not self.stopping.wait(self._pause):
            try:
                client.act()
            except AssertionError as error:
                self.api.violations.append(str(error))
            except Exception:
                self.api.violations.append(traceback.format_exc())
