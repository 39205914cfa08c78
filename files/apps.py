from django.apps import AppConfig
from django.core import checks

from agentic.core import chores
from files.checks import check_storage


class FilesConfig(AppConfig):
    name = "files"

    def ready(self) -> None:
        checks.register(check_storage, "settings")
        chores.register("files.services.delete_expired_files", seconds=30)
        chores.register("files.uploads.expire_uploads", seconds=60)
        chores.register("files.ledger.sweep", seconds=5)
        chores.register("files.storage.remove_old_copies", seconds=3600)
