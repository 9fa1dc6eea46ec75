from django.apps import apps

from capi_dashboard.commands.demo import FLEET_APPS


def test_a_new_demo_forgets_everything_of_the_last_fleet_but_its_accounts():
    stored = {model._meta.app_label for model in apps.get_models() if model.__module__.startswith("pools.")}

    assert stored - set(FLEET_APPS) == {"access"}
