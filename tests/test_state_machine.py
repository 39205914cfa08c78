"""Any sequence of calls leaves the API in the state of a model that is a few dictionaries."""

from collections import Counter
from dataclasses import dataclass

import openai
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from tests.support.stores import MODES
from vector_stores import cleanup
from vector_stores.ingestion import reingest
from vector_stores.models import VectorStore
from vector_stores.verification.service import verify

WORDS = ["river", "stone", "garden"]
# One chunk each. A file without words fails.
texts = st.lists(st.sampled_from(WORDS), max_size=3).map(" ".join)
teams = st.sampled_from(["a", "b"])


@dataclass
class Attachment:
    team: str
    status: str = "in_progress"


def answers(exists, call, *arguments, **options):
    """Makes the call, which must get 404 unless what it names exists. Returns its result."""
    if exists:
        return call(*arguments, **options)
    with pytest.raises(openai.NotFoundError):
        call(*arguments, **options)
    return None


class Api(RuleBasedStateMachine):
    # Deleted ones stay in the bundles, so that they are asked for again.
    files, stores, batches = Bundle("files"), Bundle("stores"), Bundle("batches")

    def __init__(self, api, step):
        super().__init__()
        self.api, self.step = api, step
        self.texts = {}  # by file
        self.contents = {}  # by store, and then by file
        self.members = {}  # by batch: its attachments, by file

    @initialize(target=files)
    def first_files(self):
        return multiple(*map(self.upload, ["river stone", "garden river", ""]))

    @initialize(target=stores, again=st.booleans())
    def first_stores(self, again):
        return multiple(*(self.create_store() for _ in range(1 + again)))

    @rule(target=files, text=texts)
    def upload(self, text):
        file = self.api.files.create(file=("f.txt", text.encode()), purpose="assistants")
        self.texts[file.id] = text
        return file.id

    @rule(file=files)
    def delete_file(self, file):
        answers(file in self.texts, self.api.files.delete, file)
        for holder in (self.texts, *self.contents.values()):
            holder.pop(file, None)

    @rule(target=stores)
    def create_store(self):
        store = self.api.vector_stores.create()
        self.contents[store.id] = {}
        return store.id

    @rule(store=stores)
    def delete_store(self, store):
        answers(store in self.contents, self.api.vector_stores.delete, store)
        self.contents.pop(store, None)

    @rule(store=stores, file=files, team=teams, at_once=st.booleans())
    def attach(self, store, file, team, at_once):
        exists = store in self.contents and file in self.texts
        create = self.api.vector_stores.files.create
        if answers(exists, create, store, file_id=file, attributes={"team": team}):
            self._attached(store, file, team)
        if at_once:
            self.ingest()

    @rule(target=batches, store=stores, team=teams, also=files)
    def attach_all(self, store, team, also):
        ids = list(self.texts | {also: None})
        exists = store in self.contents and also in self.texts
        create = self.api.vector_stores.file_batches.create
        if not (batch := answers(exists, create, store, file_ids=ids, attributes={"team": team})):
            return multiple()
        self.members[batch.id] = {file: self._attached(store, file, team) for file in ids}
        return store, batch.id

    def _attached(self, store, file, team):
        attachment = self.contents[store].setdefault(file, Attachment(team))
        attachment.team = team
        if attachment.status != "completed":
            attachment.status = "in_progress"
        return attachment

    @rule(batch=batches)
    def cancel(self, batch):
        store, batch = batch
        cancel = self.api.vector_stores.file_batches.cancel
        if reply := answers(store in self.contents, cancel, batch, vector_store_id=store):
            members = self.members[batch].items()
            left = [member for file, member in members if self.contents[store].get(file) is member]
            for member in left:
                member.status = member.status.replace("in_progress", "cancelled")
            assert Counter(reply.file_counts.to_dict()) == _counts(left)

    @rule(store=stores, file=files, team=teams)
    def set_attributes(self, store, file, team):
        attachment = self.contents.get(store, {}).get(file)
        update = self.api.vector_stores.files.update
        if answers(attachment, update, file, vector_store_id=store, attributes={"team": team}):
            attachment.team = team

    @rule(store=stores, file=files)
    def detach(self, store, file):
        attachment = self.contents.get(store, {}).pop(file, None)
        answers(attachment, self.api.vector_stores.files.delete, file, vector_store_id=store)

    @rule()
    def ingest(self):
        self.step()
        for content in self.contents.values():
            for file, attachment in content.items():
                if attachment.status == "in_progress":
                    attachment.status = "completed" if self.texts[file] else "failed"

    @rule(store=stores)
    def start_reingestion(self, store):
        if store in self.contents:
            reingest.start(store=VectorStore.objects.get(pk=store))

    @rule()
    def purge(self):
        cleanup.purge()

    @rule(store=stores, word=st.sampled_from(WORDS), mode=st.sampled_from(MODES), team=teams)
    def search(self, store, word, mode, team):
        body = {"search_mode": mode, "filters": {"type": "eq", "key": "team", "value": team}}
        search = self.api.vector_stores.search
        options = {"query": word, "max_num_results": 50, "extra_body": body}
        if (page := answers(store in self.contents, search, store, **options)) is not None:
            expected = [
                (file, self.texts[file])
                for file, attachment in self.contents[store].items()
                if attachment == Attachment(team, "completed")
                and (mode != "keyword" or word in self.texts[file])
            ]
            assert sorted((hit.file_id, hit.content[0].text) for hit in page) == sorted(expected)

    @invariant()
    def lists_agree(self):
        assert [file.id for file in self.api.files.list(order="asc")] == list(self.texts)
        stores = list(self.api.vector_stores.list(order="asc"))
        assert [store.id for store in stores] == list(self.contents)
        for store in stores:
            content = self.contents[store.id]
            rows = self.api.vector_stores.files.list(store.id, order="asc")
            listed = [(row.id, Attachment(row.attributes["team"], row.status)) for row in rows]
            assert listed == list(content.items())
            assert Counter(store.file_counts.to_dict()) == _counts(content.values())
            completed = sorted(file for file in content if content[file].status == "completed")
            assert store.usage_bytes == sum(len(self.texts[file]) for file in completed)
            hits = self.api.vector_stores.search(store.id, query=WORDS, max_num_results=50)
            assert sorted(hit.file_id for hit in hits) == completed

    def teardown(self):
        try:
            assert [found for found in verify() if found.kind != "stray"] == []
        finally:
            for store in self.api.vector_stores.list():
                self.api.vector_stores.delete(store.id)
            for file in self.api.files.list():
                self.api.files.delete(file.id)


def _counts(attachments):
    return Counter(each.status for each in attachments) + Counter(total=len(attachments))


def test_the_api_follows_the_model(api, embedder, step, configure, tmp_path):
    configure("files", storage_dir=tmp_path)
    limits = settings(max_examples=12, stateful_step_count=25, suppress_health_check=HealthCheck)
    run_state_machine_as_test(lambda: Api(api, step), settings=limits)
