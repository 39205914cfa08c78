from django.apps import AppConfig


class CoreConfig(AppConfig):
    name = "agentic.core"
    verbose_name = "Access"
