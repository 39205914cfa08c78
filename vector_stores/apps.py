from collections.abc import Sequence

from django.apps import AppConfig
from django.core import checks

from agentic.core import chores


class VectorStoresConfig(AppConfig):
    name = "vector_stores"
    verbose_name = "Vector stores"

    def ready(self) -> None:
        from files.services import before_delete
        from vector_stores.search.backends.choice import check_backend

        checks.register(check_backend, "settings")
        before_delete.append(_detach_everywhere)
        chores.register("vector_stores.cleanup.purge", seconds=5)
        chores.register("vector_stores.cleanup.tidy", seconds=300)
        chores.register("vector_stores.archives.staging.discard_abandoned", seconds=3600)


def _detach_everywhere(file_ids: Sequence[str]) -> None:
    from vector_stores.attachments import detach
    from vector_stores.models import VectorStoreFile

    detach(VectorStoreFile.objects.filter(file_id__in=file_ids))
