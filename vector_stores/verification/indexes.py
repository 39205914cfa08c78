"""Does each index hold what the database does?"""

import struct
import time
import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from django.db.models import Max
from tantivy import Query

from vector_stores import log
from vector_stores.models import Generation, Publication
from vector_stores.search import indexes
from vector_stores.search.backends.candidates import Scope
from vector_stores.search.backends.external import ExternalIndex
from vector_stores.search.derived import Delta, DerivedIndex, IndexChanged, delta_from
from vector_stores.search.folders import FolderIndex
from vector_stores.search.keyword import KeywordIndex, KeywordReader
from vector_stores.search.selection import Selection

GRACE_SECONDS = 2.0  # for a running server to catch an index up
SAMPLED_FILES = 100  # of each store, in a backend that can only be searched

Fault = tuple[Literal["stale", "damaged"], str]


def name_of(index: DerivedIndex[Any]) -> str:
    return "keyword index" if isinstance(index, KeywordIndex) else "vector index"


def fault(index: DerivedIndex[Any], generation: Generation, unsound: set[int]) -> Fault | None:
    """`unsound` are the attachments whose rows cannot be compared with."""
    if not indexes.in_use(index):
        return None  # it is built when this machine first needs it
    live = Publication.objects.filter(generation=generation, live=True)
    needed = live.aggregate(latest=Max("version"))["latest"] or 0
    reader = _open(index)
    if _staleness(generation, reader, needed):
        time.sleep(GRACE_SECONDS)
        reader = _open(index)
    if reader is None and isinstance(index, FolderIndex):
        return "damaged", "cannot be read, or was written by another version."
    if reason := _staleness(generation, reader, needed):
        return "stale", reason
    if reader is None or not isinstance(index, FolderIndex | ExternalIndex):
        return None
    # Read after the index was opened, so that none of these has been removed from it.
    held = live.filter(version__lte=reader.position.version).values_list("pk", "attachment")
    added = {pk: "" for pk, attachment in sorted(held) if attachment not in unsound}
    if isinstance(index, ExternalIndex):
        sample = list(added)[:: -(-len(added) // SAMPLED_FILES) or 1]
        lost = [pk for pk in sample if not _finds(index, reader.position, pk)]
        sound = not live.filter(pk__in=lost).exists()
    else:
        sound = _holds(reader, Delta(reader.position, False, [], added))
    return None if sound else ("damaged", "differs from the database.")


def rebuild(index: DerivedIndex[Any]) -> None:
    """Searches go on meanwhile."""
    with index.lock():
        if delta := delta_from(index.generation_id, None):
            index.apply(delta)


def _open(index: DerivedIndex[Any]) -> Any:
    """Waits for a writer to finish."""
    with index.lock():
        if isinstance(index, KeywordIndex) and not _checksums_hold(index.folder):
            return None
        return index.open()


def _staleness(generation: Generation, reader: Any, needed: int) -> str | None:
    """Removals that it has yet to replay do not count: no search depends on them."""
    if reader is None:
        return "is not in the vector backend." if needed else None
    position = reader.position
    if position.version and not log.holds(generation.pk, position):
        return "is not of this database's history, as after a restore."
    return "lacks files that are completed." if position.version < needed else None


def _holds(reader: Any, delta: Delta) -> bool:
    if isinstance(reader, KeywordReader):
        blocks = (np.array(block, np.int64)[:, 0] for block in delta.chunks())
        every_chunk = Query.term_query(reader.index.schema, "any", True)
        return all(reader.scores(every_chunk, ids).all() for ids in blocks)
    try:
        return all(np.array_equal(reader.vectors(ids), stored) for ids, stored in delta.vectors())
    except (IndexChanged, IndexError):
        return False


def _finds(index: ExternalIndex, position: log.Position, publication_id: int) -> bool:
    only = Selection(np.array([publication_id]), np.array([True]), 1)
    vector = np.full(index.dimensions, index.dimensions**-0.5, np.float32)
    return bool(len(index.candidates(Scope(position, 0, 2), vector, only, 1)))


def _checksums_hold(folder: Path) -> bool:
    """tantivy ends each file with a CRC, which it does not check when it reads."""
    try:
        build = folder / orjson.loads((folder / "state.json").read_bytes())["build"]
        segments = orjson.loads((build / "meta.json").read_bytes())["segments"]
        names = (segment["segment_id"].replace("-", "") for segment in segments)
        return all(_checksum_holds(path) for name in names for path in build.glob(f"{name}.*"))
    except (OSError, ValueError, KeyError, TypeError, struct.error):
        return False


def _checksum_holds(path: Path) -> bool:
    content = np.memmap(path, np.uint8, "r").data
    length, _magic = struct.unpack("<II", content[-8:])
    body, footer = content[: -8 - length], content[-8 - length : -8]
    return bool(zlib.crc32(body) == orjson.loads(footer)["crc"])
