"""What must hold once the load has stopped. Each check raises AssertionError."""

import re
import time
from collections import Counter
from itertools import product

import psycopg

from tests.faults.load import check_search, content_of
from tests.support.process import wait_until


def nothing_is_stuck(load, seconds=120):
    def idle():
        time.sleep(0.2)
        return not any(s["file_counts"]["in_progress"] for s in load.api.listing("/vector_stores"))

    # Each store takes one more file, too.
    client = load.clients[0]
    client.upload()
    for store in load.stores:
        client.attach(store, client.files[-1])
    wait_until(idle, seconds)
    for store in load.stores:
        assert check_search(load.api, store, client.files[-1], "hybrid") == "completed"


def uploads_are_whole(load):
    listed = {file["id"]: file["filename"] for file in load.api.listing("/files")}
    assert not (lost := {file.id for file in load.files + load.large} - listed.keys()), lost
    for file_id, name in listed.items():
        assert load.api.call("GET", f"/files/{file_id}/content") == content_of(name), file_id


def nothing_deleted_returns(load):
    for object_id in load.deleted:
        path = f"/files/{object_id}/content" if "-" in object_id else f"/vector_stores/{object_id}"
        assert load.api.call("GET", path, or_status=404) is None, object_id


def files_are_searchable_exactly_once(load):
    for store in load.stores:
        files = [file for file in load.files if store in file.tags]
        for file, replica, mode in product(files, load.api.replicas, ["keyword", "semantic"]):
            check_search(load.api, store, file, mode, replica)


def counts_agree(load):
    for store in load.api.listing("/vector_stores"):
        rows = list(load.api.listing(f"/vector_stores/{store['id']}/files"))
        counted = Counter(row["status"] for row in rows) + Counter(total=len(rows))
        assert counted == Counter(store["file_counts"]), store
        if store["id"] in load.stores:
            files = {file.id: file for file in load.files if store["id"] in file.tags}
            assert sorted(row["id"] for row in rows) == sorted(files), store
            completed = [files[row["id"]] for row in rows if row["status"] == "completed"]
            assert store["usage_bytes"] == sum(len(content_of(f.name)) for f in completed), store


def background_work_ends(database):
    left = (
        "SELECT 1 FROM vector_stores_reingestion UNION "
        "SELECT 1 FROM vector_stores_publication WHERE NOT live UNION "
        "SELECT 1 FROM vector_stores_generation WHERE store_id IS NULL"
    )
    with psycopg.connect(database.url, autocommit=True) as connection:
        wait_until(lambda: not connection.execute(left).fetchall(), 120)


def nothing_deadlocked(database):
    assert "deadlock detected" not in database.log


def no_outage_was_misread(node):
    """A file that failed may have been attached again before a client looked."""
    assert not (lines := re.findall(".*(?:could not be read|Unexpected error).*", node.log)), lines


def verify_is_clean(site):
    result = site.run("verify", check=False)
    assert result.returncode == 0, result.stdout + result.stderr


CHECKS = [
    nothing_is_stuck,
    uploads_are_whole,
    nothing_deleted_returns,
    files_are_searchable_exactly_once,
    counts_agree,
]


def violations(load, sites, more=()):
    """Those that the load met, and those of its end state. `more` are checks and their subjects."""
    checks = [(check, load) for check in CHECKS]
    for check, subject in [*checks, *more, *((verify_is_clean, site) for site in sites)]:
        try:
            check(subject)
        except AssertionError as error:
            load.api.violations.append(f"{check.__name__}: {error}")
    return load.api.violations


def cluster_violations(load, cluster, database):
    more = [(background_work_ends, database), (nothing_deadlocked, database)]
    more += [(no_outage_was_misread, node) for node in cluster.nodes]
    return violations(load, [node.site for node in cluster.replicas], more)
