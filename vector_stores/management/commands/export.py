from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from agentic.core.commands import ServiceCommand


class Command(ServiceCommand):
    help = "Write a store, with its files, chunks and vectors, into one archive."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("store", metavar="STORE", help="a store's ID or name")
        parser.add_argument("file", metavar="FILE", type=Path, help="such as handbook.tar.gz")
        parser.add_argument("--project", help="the project in which to look for that name")
        super().add_arguments(parser)

    def run(self, **options: Any) -> None:
        from vector_stores.archives.exporting import export
        from vector_stores.services import find_store

        store = find_store(options["store"], project=options["project"])
        with self.progress() as show:
            done = export(store, Path(options["file"]), show)
        if done.left_out:
            self.note(f"Files that were deleted meanwhile, and left out: {len(done.left_out):,}.")
        counts = f"files: {done.files:,}, chunks: {done.chunks:,}, bytes: {done.bytes:,}"
        self.report(done, f"Exported {store} to {options['file']} ({counts}).")
