"""An import is built in a project of its own, which no key opens, and handed over at its end."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agentic.core import db
from agentic.core.models import Project
from agentic.home import private_dir
from files.models import File
from files.services import delete_files
from vector_stores import cleanup, services

PREFIX = "(import) "  # no name that an operator gives can start so
ABANDONED_AFTER = timedelta(hours=6)


@contextmanager
def project_for(store_id: str) -> Iterator[Project]:
    """What the block leaves in it is deleted, as is what a killed import of this store left."""
    ours = Project.objects.filter(name=PREFIX + store_id)
    with db.file_lock(private_dir("locks") / "import"):
        _discard(ours)
        with db.writing():
            project = Project.objects.create(name=PREFIX + store_id)
        try:
            yield project
        finally:
            _discard(ours.filter(pk=project.pk))


def discard_abandoned() -> None:
    cutoff = timezone.now() - ABANDONED_AFTER
    old = Project.objects.filter(name__startswith=PREFIX, created_at__lt=cutoff)
    _discard(old.exclude(stores__last_active_at__gte=cutoff))


def _discard(projects: QuerySet[Project]) -> None:
    for project in projects.all():
        if services.delete_stores(project.stores.all()):
            cleanup.purge()
        delete_files(File.objects.filter(project=project))
        with db.writing():
            project.delete()
