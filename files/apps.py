from django.apps import AppConfig

from agentic.core import chores


class FilesConfig(AppConfig):
    name = "files"

    def ready(self) -> None:
        chores.register("files.services.delete_expired_files", seconds=30)
        chores.register("files.uploads.expire_uploads", seconds=60)
        chores.register("files.ledger.sweep", seconds=60)
