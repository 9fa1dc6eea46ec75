import re
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pools.actions.models import Action
from tests.support.chart import CHART
from tests.support.objects import NOW, Fleet, ago, put, set_condition
from tests.support.people import bearer
from tests.support.problems import sick_fleet
from tests.support.timeline import Worker

pytestmark = pytest.mark.django_db


class Scraped:
    def __init__(self, client, scope=None):
        response = client.get("/metrics", headers=bearer("viewer", scope))
        assert response.status_code == 200
        self.text = response.text
        self.samples = [
            each for family in text_string_to_metric_families(self.text) for each in family.samples
        ]

    def values(self, name, **labels):
        named = (each for each in self.samples if each.name == f"capi_dashboard_{name}")
        return [each.value for each in named if labels.items() <= each.labels.items()]


@pytest.fixture
def local(mirrored):
    shop, bank = Fleet("shop", "retail"), Fleet("bank", "finance")
    broken = shop.machines(shop.deployment("web", replicas=3))[0]
    set_condition(broken, "NodeReady", "False", since=ago(hours=1))
    set_condition(broken, "Ready", "False", since=ago(hours=1))
    put(broken, "status.certificatesExpiryDate", ago(days=-200))
    put(bank.deployment("ledger", replicas=2), "spec.rollout.after", ago(minutes=1))
    for namespace, state in [("retail", "failed"), ("finance", "failed"), ("finance", "planned")]:
        Action.objects.create(action="scale", management="local", namespace=namespace, names=[], state=state)
    return mirrored().load(shop.objects + bank.objects, now=NOW)


def test_it_needs_a_token(client):
    assert client.get("/metrics").status_code == 401


def test_it_reports_pools_rollouts_the_mirror_and_actions(client, local):
    scraped = Scraped(client)
    assert scraped.values("pool_health", pool="web", health="degraded") == [1]
    assert scraped.values("pool_desired_machines", pool="web") == [3]
    assert scraped.values("pool_ready_machines", pool="web") == [2]
    assert scraped.values("pool_stuck_machines", pool="web", state="not-ready") == [1]
    assert scraped.values("rollout_updated_machines", pool="ledger") == [0]
    assert scraped.values("rollout_target_machines") == [2]
    assert scraped.values("management_state", management="local", state="live") == [1]
    assert len(scraped.values("mirror_age_seconds")) == 1
    assert scraped.values("actions_total", state="failed") == [2]
    assert scraped.values("actions_total", state="diverged") == [0]
    assert scraped.values("actions_total", state="planned") == []


def test_a_scoped_token_sees_only_its_part(client, local, mirrored):
    mirrored("elsewhere").load(Fleet().objects)
    scraped = Scraped(client, "local/retail")
    assert scraped.values("pool_health") == scraped.values("actions_total", state="failed") == [1]
    assert not re.search("finance|bank|elsewhere", scraped.text)


def test_stale_pools_are_left_out_rather_than_shown_as_they_were(client, local):
    local.fail()
    scraped = Scraped(client)
    assert scraped.values("management_state", state="stale") == [1]
    assert scraped.values("pool_health") == []


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(client, local):
    Worker().see(sick_fleet(NOW - timedelta(hours=1)).objects)  # a problem, for its series
    exported = {sample.name for sample in Scraped(client).samples}
    alerted = set(re.findall(r"capi_dashboard_\w+", (CHART / "files/alerts.yaml").read_text()))
    assert alerted and alerted <= exported
    manual = (CHART.parents[2] / "docs/monitoring.md").read_text()
    assert set(re.findall(r"^\| `(capi_dashboard_\w+)", manual, re.MULTILINE)) == exported
