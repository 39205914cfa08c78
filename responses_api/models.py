from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from agentic.config import config
from agentic.core.fields import ClientJSONField
from agentic.core.models import Project
from files.models import File

RESPONSE_PREFIX = "resp_"


def oldest_kept() -> datetime | None:
    days = config().responses.retention_days
    return None if days is None else timezone.now() - timedelta(days=min(days, 365_000))


class StoredResponseQuerySet(models.QuerySet["StoredResponse"]):
    def unexpired(self) -> "StoredResponseQuerySet":
        """An expired response is gone at once, though its row waits for the next clean-up."""
        oldest = oldest_kept()
        return self if oldest is None else self.filter(created_at__gte=oldest)


class StoredResponse(models.Model):
    """A finished response. What it quotes from files is kept apart, in its excerpts."""

    id = models.CharField(primary_key=True, max_length=40, editable=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="responses", db_index=False)
    key_id = models.BigIntegerField(null=True)  # of the API key that made it
    previous_id = models.CharField(max_length=40, blank=True)
    model = models.TextField()
    status = models.CharField(max_length=16)
    question = models.TextField(blank=True)  # how the user's last message begins, for lists
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    body = ClientJSONField()  # the response object, less its output
    # Items, with their private fields: see responses_api.conversation.
    input = ClientJSONField()
    output = ClientJSONField()

    objects = StoredResponseQuerySet.as_manager()

    class Meta:
        verbose_name = "response"
        indexes = [models.Index(fields=["project", "id"], name="response_by_project")]

    def __str__(self) -> str:
        return self.id


class Excerpt(models.Model):
    """All that one response holds of one file, so that deleting the file deletes one row."""

    response = models.ForeignKey(StoredResponse, models.CASCADE, related_name="excerpts")
    # None for the files of remote stores. See cleanup.forget_files for the deletion.
    file = models.ForeignKey(File, models.DO_NOTHING, null=True, related_name="+")
    # JSON: `hits`, a list of [search item's ID, rank, hit], and an input file's `text`.
    # Kept as text, since the database need not parse what is most of a response's bytes.
    content = models.TextField()

    def __str__(self) -> str:
        return f"excerpt {self.pk}"
