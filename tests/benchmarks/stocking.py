"""Publishes generated files straight into stores, as ingestion does after it has embedded them.

Each file is ten chunks of 100 to 200 tokens, and has a `rank` attribute that is unrelated to its
place in the store. The files' rows are real, but their bytes are not stored.
"""

import hashlib
import os
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate, product
from multiprocessing import get_context

import django

from agentic.core import db
from agentic.core.keys import project_named
from files.models import File
from tests.benchmarks import corpus, vectors
from tests.benchmarks.stock import CHUNKS_PER_FILE
from vector_stores import services
from vector_stores.extraction.document import Document
from vector_stores.ingestion.chunking import Piece
from vector_stores.ingestion.drafts import Draft
from vector_stores.ingestion.publishing import publish
from vector_stores.models import Status, VectorStore, VectorStoreFile

BATCH_FILES = 1000
CHUNKING = {"type": "static", "size": 200, "overlap": 0}
COMPLETE = "Generated for the benchmarks."


def _draft(store, rng, rank):
    texts = [corpus.passage(rng, rng.randint(100, 150)) for _ in range(CHUNKS_PER_FILE)]
    starts = accumulate((len(text) + 2 for text in texts), initial=0)
    pieces = [Piece(start, start + len(text)) for start, text in zip(starts, texts, strict=False)]
    document = Document("\n\n".join(texts))
    content = document.text.encode()
    file = File(
        project_id=store.project_id,
        filename=f"report-{rank}.txt",
        purpose="assistants",
        size=len(content),
        sha256=hashlib.sha256(content).hexdigest(),
    )
    # Not in progress, or the running server's worker would claim it.
    attachment = VectorStoreFile(
        store=store,
        file=file,
        attributes={"rank": rank},
        chunking=CHUNKING,
        status=Status.COMPLETED,
    )
    return Draft(attachment, CHUNKING, document, pieces, vectors=vectors.embed(texts))


def _publish(batch):
    store_id, ranks = batch
    store = VectorStore.objects.select_related("generation").get(pk=store_id)
    rng = random.Random(f"{store.name}-{ranks[0]}")
    drafts = [_draft(store, rng, rank) for rank in ranks]
    with db.writing():
        File.objects.bulk_create(draft.attachment.file for draft in drafts)
        VectorStoreFile.objects.bulk_create(draft.attachment for draft in drafts)
    assert len(publish(drafts, store.generation)) == len(drafts)


def _fill(store_ids, files):
    ranks = random.Random(0).sample(range(files), files)
    shares = [ranks[start : start + BATCH_FILES] for start in range(0, files, BATCH_FILES)]
    batches = list(product(store_ids, shares))
    if len(batches) <= 2:  # not worth the start of more processes
        return list(map(_publish, batches))
    workers = len(os.sched_getaffinity(0)) + 1  # one more, for the time that they wait on the disk
    with ProcessPoolExecutor(workers, get_context("spawn"), django.setup) as pool:
        return list(pool.map(_publish, batches))


def stores(count, files):
    """The IDs of `count` stores of this many files. Those of an earlier run are used again."""
    project, prefix = project_named("default"), f"{files} generated files, number "
    ours = VectorStore.objects.filter(project=project, name__startswith=prefix)
    services.delete_stores(ours.exclude(description=COMPLETE))
    names, ids = [f"{prefix}{n}" for n in range(count)], dict(ours.values_list("name", "pk"))
    new = {
        name: services.create_store(project_id=project.pk, name=name).pk
        for name in names
        if name not in ids
    }
    _fill(new.values(), files)
    with db.writing():
        ours.update(description=COMPLETE)
    ids |= new
    return [ids[name] for name in names]
