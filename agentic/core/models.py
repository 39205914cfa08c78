from django.db import models
from django.utils import timezone

DEFAULT_PROJECT = "default"


class Project(models.Model):
    """Owns files, stores and responses. A key opens exactly one."""

    name = models.SlugField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return self.name


class ApiKey(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=16, editable=False, help_text="How the key begins.")
    search_only = models.BooleanField(default=False, help_text="May only search and ask.")
    store_ids = models.JSONField(
        default=list, blank=True, help_text="The stores that a search-only key opens; empty: all."
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name


class Tally(models.Model):
    """How often something happened in one minute. See agentic.core.tallies."""

    name = models.CharField(max_length=16)
    minute = models.IntegerField()  # since the epoch
    count = models.BigIntegerField()
    first_at = models.FloatField()  # seconds since the epoch

    class Meta:
        verbose_name_plural = "tallies"
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["name", "minute"], name="tally_by_minute")]

    def __str__(self) -> str:
        return f"{self.name} in minute {self.minute}"


class Presence(models.Model):
    """A running ingestion worker. See agentic.core.presence."""

    id = models.CharField(primary_key=True, max_length=16)
    host = models.TextField()
    seen_at = models.DateTimeField()
    # Its settings, which a command may not share.
    embedding_model = models.TextField(blank=True)
    embedding_endpoints = models.JSONField(default=list)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"worker on {self.host}"


class SharedSecret(models.Model):
    """What replicas have to agree on. See agentic.core.startup."""

    name = models.CharField(primary_key=True, max_length=32)
    value = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class LoginCount(models.Model):
    """Recent logins that did not succeed. See agentic.console.login."""

    source = models.CharField(primary_key=True, max_length=64)
    count = models.IntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.source
