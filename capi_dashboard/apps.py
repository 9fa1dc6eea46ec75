from importlib import import_module

from django.apps import AppConfig
from django.conf import settings

from topology.records.settings import use_key
from topology.records.variables import use_listed


class SiteConfig(AppConfig):
    name = "capi_dashboard"

    def ready(self) -> None:
        # Registers our Celery app as the one that shared tasks are sent through.
        import_module("capi_dashboard.celery")
        use_key(settings.SECRET_KEY)
        use_listed(settings.CLUSTER_VARIABLES)
