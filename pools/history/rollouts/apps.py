from django.apps import AppConfig
from django.conf import settings

from topology.records.settings import use_key


class RolloutsConfig(AppConfig):
    name = "pools.history.rollouts"
    label = "rollouts"

    def ready(self) -> None:
        use_key(settings.SECRET_KEY)
