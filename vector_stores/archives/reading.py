"""An archive's files, one at a time and checked."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from agentic.config import MIB, config
from agentic.core.errors import ApiError
from files.services import spooled, too_large
from files.storage import Spool
from vector_stores.archives import records
from vector_stores.archives.container import BadArchive, Reader
from vector_stores.archives.records import member
from vector_stores.embedding import Vectors
from vector_stores.extraction import Document, limits
from vector_stores.ingestion.chunking import Piece

RECORD_BYTES = 8 * MIB
# Chunks name stretches of one text, so a few bytes could otherwise stand for terabytes.
MAX_COVERAGE = 16


@dataclass
class Packed:
    record: records.StoreFile
    spool: Spool
    document: Document | None = None
    pieces: list[Piece] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    vectors: Vectors | None = None

    @property
    def weight(self) -> int:
        """Roughly, its bytes in memory."""
        text = len(self.document.text) if self.document else 0
        return self.spool.size + text + (0 if self.vectors is None else self.vectors.nbytes)


class Archive:
    def __init__(self, source: IO[bytes]) -> None:
        self._reader = Reader(source)
        self._ids: set[str] = set()
        self.manifest: records.Manifest = self._json(records.Manifest, records.MANIFEST)

    def files(self, spools: ExitStack) -> Iterator[Packed]:
        """The archive is known to be sound only once this has ended."""
        for number in range(self.manifest.file_count):
            name = member(number, "file.json")
            if (content := self._reader.read(name, at_most=RECORD_BYTES)) == records.LEFT_OUT:
                continue
            record = records.parse(records.StoreFile, name, content)
            if record.id in self._ids:
                raise BadArchive(f"it holds {record.id} twice.")
            self._ids.add(record.id)
            packed = Packed(record, self._content(number, record, spools))
            if record.has_chunks:
                self._chunks(number, packed)
                if self.manifest.embedding:
                    packed.vectors = self._vectors(number, len(packed.pieces))
            yield packed
        self._reader.finish()

    def _json(self, kind: type[records.Record], name: str, at_most: int = RECORD_BYTES) -> Any:
        return records.parse(kind, name, self._reader.read(name, at_most=at_most))

    def _content(self, number: int, record: records.StoreFile, spools: ExitStack) -> Spool:
        if record.size > config().files.max_bytes:
            raise ApiError(f"{record.filename!r}: {too_large('file').message}")
        content = self._reader.blocks(member(number, "content"), at_most=record.size)
        spool = spools.enter_context(spooled(content))
        if spool.digest.hexdigest() != record.sha256:
            raise BadArchive(f"the bytes of {record.filename!r} do not match their SHA-256.")
        return spool

    def _chunks(self, number: int, packed: Packed) -> None:
        name = member(number, "text.txt")
        try:
            text = self._reader.read(name, at_most=4 * limits.MAX_CHARACTERS).decode()
        except UnicodeDecodeError:
            raise BadArchive(f"{name} is not UTF-8.") from None
        if "\0" in text:
            raise BadArchive(f"{name} holds the character U+0000.")
        name = member(number, "chunks.json")
        most = min(RECORD_BYTES + 64 * len(text), 512 * MIB)
        listing: records.Chunks = self._json(records.Chunks, name, most)
        for c in listing.chunks:
            if not c.start_char < c.end_char <= len(text):
                raise BadArchive(f"a chunk in {name} lies outside the text.")
            place = c.start_char, c.end_char, c.page_start, c.page_end, c.heading, c.context
            packed.pieces.append(Piece(*place))
            packed.summaries.append(c.summary)
        if sum(piece.end - piece.start for piece in packed.pieces) > MAX_COVERAGE * len(text) + MIB:
            raise BadArchive(f"the chunks in {name} overlap more than any chunking makes them.")
        packed.document = Document(text, listing.page_starts, warnings=listing.warnings)

    def _vectors(self, number: int, count: int) -> Vectors:
        assert self.manifest.embedding is not None
        name, size = member(number, "vectors.f32"), 4 * (self.manifest.embedding.dimensions or 0)
        content = self._reader.read(name, at_most=min(count * size, limits.PARSER_MEMORY_BYTES))
        if not size or len(content) != count * size:
            raise BadArchive(f"{name} does not hold one vector for each chunk.")
        vectors = np.frombuffer(content, "<f4").reshape(count, -1)
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(vectors, axis=1)
        if not np.all((lengths == 0) | (np.abs(lengths - 1) < 0.01)):
            raise BadArchive(f"{name} holds a vector that is not of unit length.")
        return vectors
