from django.apps import AppConfig


class RolloutsConfig(AppConfig):
    name = "pools.history.rollouts"
    label = "rollouts"
