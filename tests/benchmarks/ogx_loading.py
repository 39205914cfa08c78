"""Faster ways to fill an OGX store than attaching files, for the rows that only search it.

Both leave what attaching would, in the same indexes, but for a few counts in each chunk's metadata
and a last chunk of each file that only repeats the one before it. Both omissions favour OGX.
"""

import base64
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import psycopg

from tests.benchmarks.corpus import CHUNK_TOKENS, windows
from tests.benchmarks.instant import EMBEDDER
from tests.benchmarks.vectors import DIMENSIONS

MODEL = f"openai/{EMBEDDER}"


def _chunks(models, files):
    """As OGX's own file processor makes them. The embedder sees them, so recall can be judged."""
    with models.connect() as embedder:
        for filename, content in files:
            texts, file_id = windows(content.decode()), f"file-{uuid.uuid4().hex}"
            reply = embedder.post(
                "/embeddings", model=EMBEDDER, input=texts, encoding_format="base64"
            )
            for text, row in zip(texts, reply["data"], strict=True):
                ids = {"chunk_id": str(uuid.uuid4()), "document_id": file_id}
                origin = {"filename": filename, "file_id": file_id, "token_count": CHUNK_TOKENS}
                yield {
                    "content": text,
                    "chunk_id": ids["chunk_id"],
                    "metadata": ids | origin,
                    "chunk_metadata": ids,
                    # OGX widens the embedder's numbers to doubles, and keeps all their digits.
                    "embedding": np.frombuffer(base64.b64decode(row["embedding"]), "f4").tolist(),
                    "embedding_model": MODEL,
                    "embedding_dimension": DIMENSIONS,
                }


def _insert(server, models, store, files):
    """Few, large calls: the faiss backend saves its whole index after each."""
    with server.connect() as api:
        for start in range(0, len(files), 50):
            chunks = list(_chunks(models, files[start : start + 50]))
            body = orjson.dumps({"vector_store_id": store, "chunks": chunks})
            b"".join(api.stream("POST", "/vector-io/insert", [body]))


def _copy_rows(server, models, table, files):
    with psycopg.connect(server.database_url) as database, database.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE incoming (LIKE {table})")
        cursor.execute("ALTER TABLE incoming ALTER document SET STORAGE EXTERNAL")
        with cursor.copy(
            "COPY incoming (id, document, embedding, content_text) FROM STDIN"
        ) as copy:
            for chunk in _chunks(models, files):
                document, vector = orjson.dumps(chunk), orjson.dumps(chunk["embedding"])
                copy.write_row(
                    [chunk["chunk_id"], document.decode(), vector.decode(), chunk["content"]]
                )
        # Concatenating makes new values, which the table compresses as it does OGX's own.
        cursor.execute(
            f"INSERT INTO {table} SELECT id, document || '{{}}', embedding, content_text,"
            " to_tsvector('english', content_text) FROM incoming"
        )


def _copy(server, models, store, files):
    """Writes the store's table, then builds its indexes anew from OGX's own definitions."""
    table = f"vs_{store.replace('-', '_')}"
    with psycopg.connect(server.database_url, autocommit=True) as database:
        indexes = database.execute(
            "SELECT indexname, indexdef FROM pg_indexes"
            " WHERE tablename = %s AND indexdef NOT LIKE '%%UNIQUE%%'",
            [table],
        ).fetchall()
        for name, _ in indexes:
            database.execute(f'DROP INDEX "{name}"')
        with ThreadPoolExecutor(2) as pool:
            shares = [files[start : start + 100] for start in range(0, len(files), 100)]
            list(pool.map(lambda share: _copy_rows(server, models, table, share), shares))
        database.execute("SET maintenance_work_mem = '1GB'")
        for _, definition in indexes:
            database.execute(definition)


def fill(server, models, store, files):
    (_copy if server.database_url else _insert)(server, models, store, files)
