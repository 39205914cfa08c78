"""Stores and what is in them.

A VectorStoreFile is what the user asked for, and the job that carries it out. A Publication is the
result: that file's text and chunks in one Generation of the store. Indexes are derived from
publications by replaying the generation's Change log.
"""

from datetime import datetime, timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from agentic.core.fields import ClientJSONField
from agentic.core.ids import new_id
from agentic.core.models import Project
from files.models import File
from vector_stores.embedding.base import Identity
from vector_stores.fields import EmbeddingField

STORE_PREFIX = "vs_"
BATCH_PREFIX = "vsfb_"
# A chunk's key is its publication's key followed by this many bits for its place in the file, so
# an index that holds the key knows the file, and a file's chunks are one range of keys.
ORDINAL_BITS = 20


def new_store_id() -> str:
    return new_id(STORE_PREFIX)


def new_batch_id() -> str:
    return new_id(BATCH_PREFIX)


def new_generation_id() -> str:
    return new_id("gen_")


def expiry(last_active_at: datetime, days: int | None) -> datetime | None:
    return None if days is None else last_active_at + timedelta(days=days)


class Status(models.TextChoices):
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class VectorStore(models.Model):
    id = models.CharField(primary_key=True, max_length=40, default=new_store_id, editable=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="stores", db_index=False)
    name = models.TextField(blank=True)
    description = models.TextField(blank=True)
    metadata = models.JSONField(default=dict, blank=True)
    expires_after_days = models.PositiveSmallIntegerField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    last_active_at = models.DateTimeField(default=timezone.now)
    generation = models.OneToOneField("Generation", models.PROTECT, related_name="serving")

    class Meta:
        indexes = [models.Index(fields=["project", "id"], name="store_by_project")]

    def __str__(self) -> str:
        return self.name or self.id

    @property
    def expires_at(self) -> datetime | None:
        return expiry(self.last_active_at, self.expires_after_days)

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Generation(models.Model):
    """A store's content under one embedding identity. The store points at the one that serves."""

    id = models.CharField(primary_key=True, max_length=40, default=new_generation_id)
    # None once it is retired or its store is deleted: it then waits to be purged.
    store = models.ForeignKey(VectorStore, models.SET_NULL, null=True, related_name="generations")
    embedding_endpoint = models.TextField(blank=True)
    embedding_model = models.TextField(blank=True)  # empty: keyword search only
    query_prefix = models.TextField(blank=True)
    document_prefix = models.TextField(blank=True)
    dimensions = models.PositiveIntegerField(null=True)  # known from the first publication on
    # The model was seen to give other dimensions, so a reingestion must not keep these vectors.
    model_changed = models.BooleanField(default=False)
    # The latest Change.
    version = models.BigIntegerField(default=0)
    token = models.CharField(max_length=16, blank=True)
    # The latest Change that took something back: a search that it overtook starts again.
    retracted_version = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.id

    @property
    def identity(self) -> Identity | None:
        if not self.embedding_model:
            return None
        return Identity(
            self.embedding_endpoint, self.embedding_model, self.query_prefix, self.document_prefix
        )


class Reingestion(models.Model):
    """The job of building a store's next generation. It is deleted at the switch."""

    generation = models.OneToOneField(Generation, models.CASCADE, primary_key=True)
    store = models.OneToOneField(VectorStore, models.CASCADE, related_name="reingestion")
    chunking = models.JSONField(null=True)  # None: each file keeps its own
    embed_again = models.BooleanField(default=False)
    # Why it stopped or, with `waiting_since`, what it is waiting for.
    error = models.TextField(blank=True)
    waiting_since = models.DateTimeField(null=True)
    available_at = models.DateTimeField(default=timezone.now)
    lease = models.CharField(max_length=16, blank=True)
    crashes = models.PositiveSmallIntegerField(default=0)
    holds_queue_until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"reingestion of {self.store_id}"


class FileBatch(models.Model):
    id = models.CharField(primary_key=True, max_length=40, default=new_batch_id, editable=False)
    store = models.ForeignKey(VectorStore, models.CASCADE, related_name="batches")
    files = models.ManyToManyField("VectorStoreFile", related_name="batches")
    cancelled = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "file batches"

    def __str__(self) -> str:
        return self.id


class VectorStoreFile(models.Model):
    store = models.ForeignKey(VectorStore, models.CASCADE, related_name="files", db_index=False)
    file = models.ForeignKey(File, models.PROTECT, related_name="attachments")
    attributes = ClientJSONField(default=dict, blank=True)
    chunking = models.JSONField()  # see vector_stores.schemas.stored_chunking
    status = models.CharField(max_length=16, choices=Status, default=Status.IN_PROGRESS)
    error_code = models.CharField(max_length=32, blank=True)
    # Why it failed or, while in progress, what it is waiting for.
    error_message = models.TextField(blank=True)
    warnings = models.JSONField(default=list, blank=True)
    usage_bytes = models.BigIntegerField(default=0)
    chunk_count = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    # The job. A worker may claim it from `available_at` on, and holds it by moving that ahead.
    available_at = models.DateTimeField(default=timezone.now)
    lease = models.CharField(max_length=16, blank=True)
    attempts = models.PositiveIntegerField(default=0)
    crashes = models.PositiveSmallIntegerField(default=0)
    waiting_since = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "store file"
        constraints = [models.UniqueConstraint(fields=["store", "file"], name="attached_once")]
        indexes = [
            models.Index(fields=["store", "id"], name="attachment_by_store"),
            # Answers file_counts and usage_bytes without reading the rows.
            models.Index(
                fields=["store", "status", "id", "usage_bytes", "chunk_count"],
                name="attachment_by_status",
            ),
            models.Index(
                fields=["store", "available_at"],
                name="attachment_queue",
                condition=Q(status=Status.IN_PROGRESS),
            ),
            models.Index(fields=["lease"], name="attachment_lease", condition=Q(lease__gt="")),
        ]

    def __str__(self) -> str:
        return self.file_id


class Detachment(models.Model):
    """Where a detached file stood in its store's list, since its ID is still a valid cursor."""

    store = models.ForeignKey(VectorStore, models.CASCADE, related_name="+", db_index=False)
    file_id = models.CharField(max_length=40)
    position = models.BigIntegerField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        indexes = [models.Index(fields=["store", "file_id"], name="detachment_by_file")]

    def __str__(self) -> str:
        return self.file_id


class SyncedFile(models.Model):
    """An upload that `sync` made. A path has several only until its newest one is searchable."""

    store = models.ForeignKey(VectorStore, models.CASCADE, related_name="synced")
    file = models.OneToOneField(File, models.CASCADE, related_name="synced")
    folder = models.TextField()
    path = models.TextField()
    stamp = models.CharField(max_length=64, blank=True)  # while it holds, the bytes are not read

    def __str__(self) -> str:
        return self.path


class Publication(models.Model):
    """Staged when its chunks are written, live once they are indexed, and last withdrawn."""

    generation = models.ForeignKey(
        Generation, models.PROTECT, related_name="publications", db_index=False
    )
    # None once withdrawn: it then waits to be purged.
    attachment = models.ForeignKey(
        VectorStoreFile, models.SET_NULL, null=True, related_name="publications"
    )
    live = models.BooleanField(default=False)
    version = models.BigIntegerField()  # of the Change that added it
    chunk_count = models.PositiveIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["attachment", "generation"], condition=Q(live=True), name="live_once"
            )
        ]
        indexes = [models.Index(fields=["generation", "version"], name="publication_by_version")]

    def __str__(self) -> str:
        return f"publication {self.pk}"


class ExtractedText(models.Model):
    """Apart from Publication, whose rows every search reads."""

    publication = models.OneToOneField(
        Publication, models.CASCADE, primary_key=True, related_name="extracted"
    )
    # What the attachment takes over when a reingestion switches to this publication.
    usage_bytes = models.BigIntegerField(default=0)
    warnings = models.JSONField(default=list)
    page_starts = models.JSONField(default=list)
    text = models.TextField()

    def __str__(self) -> str:
        return f"text of publication {self.pk}"


class ChunkQuerySet(models.QuerySet["Chunk"]):
    def of(self, publication_id: int) -> "ChunkQuerySet":
        first, after = publication_id << ORDINAL_BITS, (publication_id + 1) << ORDINAL_BITS
        return self.filter(pk__gte=first, pk__lt=after).order_by("pk")


class Chunk(models.Model):
    id = models.BigIntegerField(primary_key=True)  # see ORDINAL_BITS
    start_char = models.PositiveIntegerField()
    end_char = models.PositiveIntegerField()
    page_start = models.PositiveIntegerField(null=True)
    page_end = models.PositiveIntegerField(null=True)
    heading = models.TextField(blank=True)
    context = models.TextField(blank=True)  # a table's column names
    summary = models.TextField(blank=True)  # the model's line of context: indexed, never shown
    text = models.TextField()
    embedding = EmbeddingField(null=True)

    objects = ChunkQuerySet.as_manager()

    def __str__(self) -> str:
        return f"chunk {self.pk}"


class Change(models.Model):
    """One step of a generation's log."""

    class Kind(models.TextChoices):
        ADDED = "added"
        LIVE = "live"
        UPDATED = "updated"  # new attributes
        REMOVED = "removed"

    generation = models.ForeignKey(
        Generation, models.CASCADE, related_name="changes", db_index=False
    )
    version = models.BigIntegerField()
    # Random, so that an index is not taken for current after the database has been restored.
    token = models.CharField(max_length=16)
    kind = models.CharField(max_length=8, choices=Kind)
    publication_ids = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["generation", "version"], name="change_in_order")
        ]

    def __str__(self) -> str:
        return f"version {self.version}"


class CodeSegment(models.Model):
    """A part of the `pgvector` backend's index: the codes of the chunks in one range of keys."""

    # Random, so that a cached copy is not mistaken for another after the database is restored.
    id = models.CharField(primary_key=True, max_length=16)
    generation = models.ForeignKey(Generation, models.CASCADE, related_name="+")
    after_key = models.BigIntegerField()
    last_key = models.BigIntegerField()
    chunk_count = models.PositiveIntegerField()
    keys = models.BinaryField()
    codes = models.BinaryField()

    def __str__(self) -> str:
        return self.id


class IndexLease(models.Model):
    """Who may write an index that replicas share. It lapses unless its holder renews it."""

    name = models.CharField(primary_key=True, max_length=80)
    holder = models.CharField(max_length=16)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
