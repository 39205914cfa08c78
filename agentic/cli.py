"""The `agentic` command: manage.py as a console script."""

import os
import sys

from django.core.management import execute_from_command_line

from agentic.config import ConfigError, config


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentic.settings")
    try:
        config()
    except ConfigError as error:
        sys.exit(str(error))
    execute_from_command_line(["agentic", *sys.argv[1:]])
