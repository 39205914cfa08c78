from typing import Any

from django.core.management.base import CommandParser

from agentic.core.commands import ServiceCommand


class Command(ServiceCommand):
    help = "Run ingestion alone, on one more machine. `serve` runs a worker of its own."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.set_defaults(json=False)

    def run(self, **options: Any) -> None:
        from vector_stores.ingestion.worker import run

        self.note("Waiting for files to ingest. Stop with Ctrl-C.")
        run(serving=False)
