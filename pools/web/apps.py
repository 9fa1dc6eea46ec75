from django.apps import AppConfig


class WebConfig(AppConfig):
    name = "pools.web"
    label = "pools"
