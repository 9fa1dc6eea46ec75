from importlib import import_module

from django.apps import AppConfig


class TimelineConfig(AppConfig):
    name = "pools.timeline"
    default_auto_field = "django.db.models.BigAutoField"

    def import_models(self) -> None:
        super().import_models()
        import_module("pools.timeline.problems.models")
