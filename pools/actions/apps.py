from django.apps import AppConfig
from django.db.models.signals import post_save


class ActionsConfig(AppConfig):
    name = "pools.actions"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from pools.actions.log_search import index_saved_action

        post_save.connect(index_saved_action, "actions.Action")
