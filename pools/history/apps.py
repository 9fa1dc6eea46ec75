from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_save


class HistoryConfig(AppConfig):
    name = "pools.history"
    label = "timeline"
    default_auto_field = "django.db.models.BigAutoField"

    def import_models(self) -> None:
        super().import_models()
        import_module("pools.history.problems.models")

    def ready(self) -> None:
        from pools.history.actions_and_rollouts import on_action_entry
        from pools.history.last_labels import last_labels
        from pools.notifications.outbox import LABEL_LOOKUPS

        LABEL_LOOKUPS.append(last_labels)
        post_save.connect(on_action_entry, "actions.Entry")
