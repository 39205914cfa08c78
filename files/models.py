from django.db import models
from django.db.models import Q
from django.utils import timezone

from agentic.core.ids import new_id
from agentic.core.models import Project

FILE_PREFIX = "file-"


def new_file_id() -> str:
    return new_id(FILE_PREFIX)


class FileQuerySet(models.QuerySet["File"]):
    def unexpired(self) -> "FileQuerySet":
        """An expired file is gone at once, though its row waits for the next clean-up."""
        return self.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()))


class File(models.Model):
    id = models.CharField(primary_key=True, max_length=40, default=new_file_id, editable=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="files", db_index=False)
    filename = models.TextField()
    purpose = models.CharField(max_length=16)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)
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
