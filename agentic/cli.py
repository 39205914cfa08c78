"""The `agentic` command: manage.py as a console script."""

import gc
import os
import sys

from django.core.management import execute_from_command_line

from agentic.config import ConfigError, config

# Numeric libraries start a thread for each core in each process, and these spin as they wait.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentic.settings")
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, "1")
    if sys.argv[1:2] == ["serve"]:
        gc.disable()  # until it forks: imports make almost no garbage
    try:
        config()
        execute_from_command_line(["agentic", *sys.argv[1:]])
    except ConfigError as error:
        sys.exit(str(error))
