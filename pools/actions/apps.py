from django.apps import AppConfig


class ActionsConfig(AppConfig):
    name = "pools.actions"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from pools.actions.rollout_starter import starter_of
        from pools.rollouts.recording import starters

        starters.LOOKUPS.append(starter_of)
