from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from agentic.core.commands import ServiceCommand
from agentic.core.models import DEFAULT_PROJECT


class Command(ServiceCommand):
    help = "Make a store from an archive, with no new embeddings. Prints the store's ID last."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="made by `agentic export`")
        parser.add_argument("--project", default=DEFAULT_PROJECT, help="created if it is new")
        parser.add_argument("--name", help="default: the name in the archive")
        parser.add_argument(
            "--use-configured-endpoint",
            action="store_true",
            help="record this install's embedding endpoint, which serves the archive's model",
        )
        super().add_arguments(parser)

    def run(self, **options: Any) -> None:
        from vector_stores.archives.importing import import_store

        chosen = {name: options[name] for name in ("project", "name", "use_configured_endpoint")}
        with self.progress() as show:
            done = import_store(Path(options["file"]), progress=show, **chosen)
        for warning in done.warnings:
            self.note(warning)
        lines = [f"Imported files: {done.files:,}, chunks: {done.chunks:,}."]
        if done.new_ids:
            lines.append(f"IDs that were in use here, and were replaced: {done.new_ids:,}.")
        if done.queued:
            lines.append(f"Files that were in progress, and wait for a worker: {done.queued:,}.")
        self.report(done, *lines, done.store_id)
