"""Two replicas and two workers, under load and faults."""

import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from unittest.mock import patch

from tests.faults import audit, chaos
from tests.faults.balancer import Balancer
from tests.faults.cluster import Cluster, reingesting
from tests.faults.load import Load
from tests.faults.services import S3, PostgreSQL
from tests.support.embedder import FakeEmbedder
from tests.support.process import Install, wait_until
from tests.support.servers import serving


@dataclass
class Outcome:
    faults: Counter
    actions: Counter
    replies: Counter
    store_files: Counter
    violations: list


def embedding_settings(stack, embedder):
    url = stack.enter_context(serving(embedder))
    return {"file_search_embedding_base_url": f"{url}/v1", "file_search_embedding_model": "fake"}


def run(folder, *, seed, faults, report=print, **settings):
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"))
        database, storage = stack.enter_context(PostgreSQL()), stack.enter_context(S3())
        stack.callback(lambda: (folder / "postgresql.log").write_text(database.log))
        embedder = FakeEmbedder()
        settings |= embedding_settings(stack, embedder) | {
            "database_url": database.url,
            "files_storage_backend": "storages.backends.s3.S3Storage",
            "files_storage_options": storage.options,
            "file_search_attach_wait_seconds": 0.5,
        }
        cluster = Cluster(stack, folder, settings, small_disks=True)
        schedule = chaos.schedule(seed, faults, cluster, database, storage, embedder)
        api = Balancer(cluster.replicas, cluster.key, faulty=True)
        operator = Install(folder / "operator" / "home", **settings)
        with (
            Load(api, seed=seed, clients=12, pause=0.05) as load,
            reingesting(operator, seconds=10),
        ):
            wait_until(lambda: load.actions["attach"] > 5)
            chaos.inflict(schedule, load, report)
        report("Checking the end state")
        violations = audit.cluster_violations(load, cluster, database)
        counts = (Counter(store["file_counts"]) for store in api.listing("/vector_stores"))
        store_files = sum(counts, Counter())
        kinds = Counter(fault.kind for fault in schedule)
        return Outcome(kinds, load.actions, api.statuses, store_files, violations)
