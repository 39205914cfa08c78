from typing import Any

from django.core.management.base import CommandError, CommandParser

from agentic.core.commands import ServiceCommand
from vector_stores.management import ingesting


class Command(ServiceCommand):
    help = "Compare the database, the file bytes and the indexes. Exits with 1 on a finding."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--repair", action="store_true", help="mend what can be made again")
        parser.add_argument("--dry-run", action="store_true", help="change nothing, even so")
        ingesting.add_patience(parser)
        super().add_arguments(parser)

    def run(self, **options: Any) -> None:
        from vector_stores.verification.service import verify

        repair = options["repair"] and not options["dry_run"]
        with self.progress(unit="it") as show:
            findings = verify(repair=repair, patience=options["patience"], progress=show)
        lines = [
            f"{'repaired ' * found.repaired}{found.kind} {found.area} {found.name}: {found.detail}"
            for found in findings
        ]
        self.report({"findings": findings}, *lines or ["All is in order."])
        if left := sum(not found.repaired for found in findings):
            advice = "" if repair else " `agentic verify --repair` mends what can be made again."
            raise CommandError(f"Findings that remain: {left:,}.{advice}")
