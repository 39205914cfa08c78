from django.apps import AppConfig


class ResponsesConfig(AppConfig):
    name = "responses_api"
    verbose_name = "Responses"

    def ready(self) -> None:
        from agentic.core import chores
        from files.services import before_delete
        from responses_api.cleanup import forget_files

        before_delete.append(forget_files)
        chores.register("responses_api.cleanup.delete_expired", seconds=600)
