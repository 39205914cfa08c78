import time
from argparse import ArgumentTypeError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.core.management.base import CommandError, CommandParser
from django.db import InterfaceError, OperationalError, close_old_connections

from agentic.core.commands import ServiceCommand
from agentic.core.errors import ApiError
from vector_stores.management import ingesting

if TYPE_CHECKING:
    from vector_stores.sync.folder import Folder
    from vector_stores.sync.service import Options, Report

LISTED = 20  # paths of each kind, unless asked for all


class Command(ServiceCommand):
    help = "Make a store match a folder. Prints the store's ID last."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("folder", metavar="DIR", type=_path)
        add("--store", required=True, metavar="NAME", help="a name (created if new) or an ID")
        add("--project", help="the project of that name; default: default")
        patterns: dict[str, Any] = {"action": "append", "default": [], "metavar": "PATTERN"}
        add("--include", **patterns, help="only these files, as in .gitignore (repeatable)")
        add("--exclude", **patterns, help="not these files or folders (repeatable)")
        add("--hidden", action="store_true", help="also dot files, lock files and backups")
        add("--follow-symlinks", action="store_true", help="also what links point at, anywhere")
        add("--allow-empty", action="store_true", help="let an empty or missing DIR remove files")
        add("--moved-from", metavar="OLD", type=_path, help="take over the files synced from OLD")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--dry-run", action="store_true", help="only say what would change")
        mode.add_argument("--watch", action="store_true", help="keep syncing until stopped")
        add("--interval", type=float, default=2, metavar="SECONDS", help="for --watch; default: 2")
        ingesting.add_arguments(parser)
        super().add_arguments(parser)

    def run(self, **given: Any) -> None:
        from vector_stores.sync.folder import Folder, as_text
        from vector_stores.sync.service import Options

        if not 0 < given["interval"] < 1e6:
            raise CommandError("--interval is a number of seconds above 0.")
        self.listed = None if given["dry_run"] or given["verbosity"] > 1 else LISTED
        chosen = {name: given[name] for name in ("include", "exclude", "hidden", "follow_symlinks")}
        folder = Folder(given["folder"], **chosen)
        options = Options(
            chunking=ingesting.chunking_in(given),
            moved_from=[Folder(given["moved_from"]).name] if given["moved_from"] else [],
            **{name: given[name] for name in ("project", "allow_empty", "dry_run", "patience")},
        )
        if given["watch"]:
            with suppress(KeyboardInterrupt):
                self._watch(folder, as_text(given["store"]), options, given["interval"])
            return
        report = self._pass(folder, as_text(given["store"]), options)
        self._show(report, dry_run=options.dry_run)
        if report.error or report.failed:
            raise ApiError(report.error or f"Files that were not synced: {len(report.failed):,}.")

    def _pass(self, folder: "Folder", store: str, options: "Options") -> "Report":
        from vector_stores.sync.service import sync

        with self.progress() as show:
            return sync(folder, store, options, show)

    def _watch(self, folder: "Folder", store: str, options: "Options", interval: float) -> None:
        """Polls, which also works on network and container mounts. Says each thing once."""
        report = self._pass(folder, store, options)
        self._show(report)
        store, options = str(report.store_id), replace(options, retry=False, moved_from=())
        said: object = report.failed, report.error
        while True:
            time.sleep(interval)
            close_old_connections()
            try:
                report = self._pass(folder, store, options)
            except (ApiError, OperationalError, InterfaceError) as error:
                if isinstance(error, ApiError) and error.status == 404:
                    raise
                if said != str(error):
                    self.note(said := str(error))
                continue
            problems = report.failed, report.error
            if report.added or report.replaced or report.removed or problems != said:
                self._show(report)
                if report.error:
                    self.note(report.error)
            said = problems

    def _show(self, report: "Report", *, dry_run: bool = False) -> None:
        for other in report.other_folders:
            self.note(f"Files synced from {other} stay. If that folder moved, see --moved-from.")
        kinds = {
            "added": report.added,
            "replaced": report.replaced,
            "removed": report.removed,
            "skipped": [f"{path}: {why}" for path, why in sorted(report.skipped.items())],
            "failed": [f"{path}: {why}" for path, why in sorted(report.failed.items())],
        }
        lines = []
        for kind, paths in kinds.items():
            shown = paths if kind == "failed" else paths[: self.listed]
            lines += [f"{kind:9}{' '.join(path.splitlines())}" for path in shown]
            if len(shown) < len(paths):
                lines.append(f"{kind:9}and {len(paths) - len(shown):,} more")
        counts = [f"{len(paths):,} {kind}" for kind, paths in kinds.items()]
        counts.insert(3, f"{report.unchanged:,} unchanged")
        lines.append("Dry run, nothing was changed: " * dry_run + ", ".join(counts) + ".")
        self.report(report, *lines, *filter(None, [report.store_id]))


def _path(text: str) -> Path:
    if not text:  # an unset variable in a script, which would mean the current folder
        raise ArgumentTypeError("the path is empty")
    return Path(text)
