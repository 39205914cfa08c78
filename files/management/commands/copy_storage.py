from typing import Any

import orjson
from django.core.management.base import CommandError, CommandParser
from django.db.models import Sum
from pydantic import ValidationError
from tqdm import tqdm

from agentic.config import ConfigError, Files
from agentic.core.commands import ServiceCommand
from files import backends, ledger, storage
from files.copying import copy_all


class Command(ServiceCommand):
    help = "Copy every file's bytes from the configured storage to another, and verify each copy."

    def add_arguments(self, parser: CommandParser) -> None:
        target = parser.add_mutually_exclusive_group(required=True)
        target.add_argument("--dir", help="the target, as in files.storage_dir")
        target.add_argument("--backend", help="the target, as in files.storage_backend")
        parser.add_argument(
            "--options", default="{}", metavar="JSON", help="as in files.storage_options"
        )
        super().add_arguments(parser)

    def run(self, **given: Any) -> None:
        settings = _settings(given["dir"], given["backend"], given["options"])
        sizes = (model.objects.aggregate(all=Sum("size"))["all"] for model in ledger.OWNERS)
        try:
            target = backends.build(settings)
            total = sum(size or 0 for size in sizes)
            with tqdm(total=total, unit="B", unit_scale=True, disable=None) as bar:
                report = copy_all(source=storage.current(), target=target, progress=bar.update)
        except ConfigError as error:
            raise CommandError(str(error)) from None
        lines = [f"{name}: {reason}" for name, reason in report.failed.items()]
        lines.append(f"Copied {report.copied}; {report.already_there} were there already.")
        self.report(report, *lines)
        if report.failed:
            raise CommandError(f"{len(report.failed)} could not be copied.")


def _settings(folder: str | None, backend: str | None, options: str) -> Files:
    given = {"storage_dir": folder} if folder else {"storage_backend": backend}
    try:
        return Files.model_validate(given | {"storage_options": orjson.loads(options)})
    except (orjson.JSONDecodeError, ValidationError):
        raise CommandError("--dir must be an absolute path, and --options a JSON object.") from None
