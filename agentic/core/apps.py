import importlib
import sys
from typing import Any

from django.apps import AppConfig

from agentic.core import chores

# DRF imports whichever of these is installed, for features that this project does not use. That
# would cost every process a sixth of its start-up time and memory.
UNUSED_BY_DRF = ("django.contrib.postgres", "markdown", "pygments", "requests", "yaml")


class CoreConfig(AppConfig):
    name = "agentic.core"
    verbose_name = "Access"

    def ready(self) -> None:
        _import_drf_alone()
        chores.register("agentic.core.tallies.forget_old", seconds=3600)


def _import_drf_alone() -> None:
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in UNUSED_BY_DRF if name not in modules]
    modules.update(dict.fromkeys(hidden))  # None makes an import fail
    try:
        importlib.import_module("rest_framework.compat")
    finally:
        for name in hidden:
            del modules[name]
