from django.apps import AppConfig

from agentic.core import chores


class CoreConfig(AppConfig):
    name = "agentic.core"
    verbose_name = "Access"

    def ready(self) -> None:
        chores.register("agentic.core.tallies.forget_old", seconds=3600)
