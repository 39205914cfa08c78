from django.db import models
from django.db.models import Q
from django.utils import timezone

from agentic.core.ids import new_id
from agentic.core.models import Project

FILE_PREFIX = "file-"
UPLOAD_PREFIX = "upload_"
PART_PREFIX = "part_"


def new_file_id() -> str:
    return new_id(FILE_PREFIX)


def new_upload_id() -> str:
    return new_id(UPLOAD_PREFIX)


def new_part_id() -> str:
    return new_id(PART_PREFIX)


class Stored(models.Model):
    """A row that owns the bytes which the storage holds under its ID."""

    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def still_exists(self) -> bool:
        """Bytes that are missing are no fault if their row has just been deleted."""
        return type(self)._default_manager.filter(pk=self.pk).exists()


class FileQuerySet(models.QuerySet["File"]):
    def unexpired(self) -> "FileQuerySet":
        """An expired file is gone at once, though its row waits for the next clean-up."""
        return self.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()))


class File(Stored):
    id = models.CharField(primary_key=True, max_length=40, default=new_file_id, editable=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="files", db_index=False)
    filename = models.TextField()
    purpose = models.CharField(max_length=16)
    expires_at = models.DateTimeField(null=True, blank=True)

    objects = FileQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["project", "id"], name="file_by_project"),
            models.Index(
                fields=["expires_at"], name="file_expiry", condition=Q(expires_at__isnull=False)
            ),
        ]

    def __str__(self) -> str:
        return self.filename


class Upload(models.Model):
    """A file that arrives in parts."""

    class Status(models.TextChoices):
        PENDING = "pending"
        COMPLETED = "completed"
        CANCELLED = "cancelled"
        EXPIRED = "expired"

    id = models.CharField(primary_key=True, max_length=40, default=new_upload_id, editable=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="uploads")
    filename = models.TextField()
    purpose = models.CharField(max_length=16)
    size = models.BigIntegerField()
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    file_expires_after_seconds = models.PositiveIntegerField(null=True, blank=True)
    # Counted as parts arrive, so that the limits cost one update however many there are.
    part_count = models.PositiveIntegerField(default=0)
    received_bytes = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.filename


class UploadPart(Stored):
    id = models.CharField(primary_key=True, max_length=40, default=new_part_id, editable=False)
    upload = models.ForeignKey(Upload, models.PROTECT, related_name="parts")

    def __str__(self) -> str:
        return self.id


class LedgerEntry(models.Model):
    """Bytes that this database wrote, or is writing, and that no row owns. See files.ledger."""

    name = models.CharField(primary_key=True, max_length=40)
    # Until then its writer may still give the bytes an owner. None: they are to be deleted.
    reserved_until = models.DateTimeField(null=True)

    class Meta:
        verbose_name_plural = "ledger entries"

    def __str__(self) -> str:
        return self.name
