from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "pools.notifications"
    label = "webhooks"
