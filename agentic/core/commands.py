"""What our commands share: honest exit codes, `--json` and progress bars."""

import signal
import sys
import unicodedata
from typing import TYPE_CHECKING, Any

import orjson
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import InterfaceError, OperationalError

from agentic.core.errors import ApiError
from agentic.core.startup import migrate

if TYPE_CHECKING:
    from tqdm import tqdm

INTERRUPTED = 128 + signal.SIGINT


def printable(text: str) -> str:
    """A filename's or a document's control characters must not reach the terminal."""
    unsafe = ("Cc", "Cs")
    return "".join("�" if c != "\n" and unicodedata.category(c) in unsafe else c for c in text)


class ServiceCommand(BaseCommand):
    """A command that calls services. It implements `run`; an ApiError becomes exit code 1."""

    requires_system_checks = []
    as_json = False
    quiet = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="print JSON")

    def run(self, **options: Any) -> None:
        raise NotImplementedError

    def run_from_argv(self, argv: list[str]) -> None:
        # Stopped by either signal, a command unwinds, and so cleans up after itself.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        super().run_from_argv(argv)

    def handle(self, *args: Any, **options: Any) -> None:
        self.as_json, self.quiet = options["json"], options["verbosity"] == 0
        try:
            migrate()
            self.run(**options)
        except ApiError as error:
            raise CommandError(printable(error.message)) from None
        except (OperationalError, InterfaceError) as error:
            raise CommandError(f"The database failed: {error}") from None
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", returncode=INTERRUPTED) from None

    def report(self, data: Any, *lines: str) -> None:
        """The result, on standard output: `data` with `--json`, or else the lines."""
        text = orjson.dumps(data).decode() if self.as_json else printable("\n".join(lines))
        self.stdout.write(text)
        self.stdout.flush()

    def note(self, text: str) -> None:
        """A remark beside the result, on standard error."""
        if not self.quiet:
            self.stderr.write(printable(text), str)

    def bar(self, label: str, total: int | None = None, unit: str = "file") -> "tqdm[Any]":
        """Shown only on a terminal. The unit "B" counts bytes."""
        from tqdm import tqdm

        hidden = self.quiet or not sys.stderr.isatty()
        label, scaled = printable(label)[:40], unit == "B"
        return tqdm(
            desc=label, total=total, unit=unit, unit_scale=scaled, disable=hidden, leave=False
        )
