from typing import Any

from django.core.management.base import BaseCommand


class Command(BaseCommand):
    help = "Run ingestion alone, on one more machine. `serve` runs a worker of its own."

    def handle(self, *args: Any, **options: Any) -> None:
        from vector_stores.ingestion.worker import run

        self.stderr.write("Waiting for files to ingest. Stop with Ctrl-C.", str)
        run(serving=False)
