import pytest
from django.apps import apps

from capi_dashboard.commands.demo import FLEET_APPS
from capi_dashboard.terminal.client import DashboardClient
from tests.support.dashboard import running_dashboard
from tests.support.waiting import wait_for


def test_a_new_demo_forgets_everything_of_the_last_fleet_but_its_accounts():
    stored = {model._meta.app_label for model in apps.get_models() if model.__module__.startswith("pools.")}

    assert stored - set(FLEET_APPS) == {"access"}


@pytest.mark.server
def test_the_demo_starts_again_after_a_campaign_has_run_a_step(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with running_dashboard(tmp_path) as demo:
        machines = demo.api("machines?state=ready&limit=1000")["items"]
        chosen = next(
            each
            for each in machines
            if each["namespace"] == "storefront" and "control-plane" not in each["name"] and each["uid"]
        )
        plan = demo.api("campaigns", {"name": "One", "change": {"replace": [chosen["name"]]}})
        consent = {"confirm": plan["confirm"], "reason": "Test", "acknowledge": plan["to_acknowledge"]}
        demo.api(f"campaigns/{plan['id']}/confirm", consent)
        wait_for(lambda: any(each["campaign"] for each in demo.api("actions")["items"]))
        (proposal,) = demo.api("actions?state=proposed")["items"]
    demo.log.unlink()

    with running_dashboard(tmp_path) as demo:
        assert demo.api("campaigns")["items"] == []
        (only,) = demo.api("actions")["items"]
        assert (only["state"], only["author"]) == ("proposed", "quinn") and only["id"] != proposal["id"]
        token = demo.run("token", "platform", "--role", "viewer", "--selector", "team=platform")
        assert DashboardClient(demo.url, token).get("rollouts")["count"] == 5
    assert "Traceback" not in demo.log.read_text()
