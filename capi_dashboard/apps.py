from importlib import import_module

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "capi_dashboard"

    def ready(self) -> None:
        # Registers our Celery app as the one that shared tasks are sent through.
        import_module("capi_dashboard.celery")
