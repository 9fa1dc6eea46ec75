from importlib import import_module

from django.apps import AppConfig


class HistoryConfig(AppConfig):
    name = "pools.history"
    label = "timeline"
    default_auto_field = "django.db.models.BigAutoField"

    def import_models(self) -> None:
        super().import_models()
        import_module("pools.history.problems.models")
