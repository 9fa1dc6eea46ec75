from collections import Counter
from datetime import UTC, datetime

import pytest

from capi_dashboard.demo import fleet, history
from capi_dashboard.demo.run import running_demo
from capi_dashboard.local.errors import LocalError
from pools.history.models import HistoryEntry, MachineLife
from pools.history.rollouts.models import Rollout

pytestmark = pytest.mark.slow


@pytest.mark.django_db
@pytest.mark.parametrize("api_version", ["v1beta2", "v1beta1"])
def test_each_rollout_of_the_past_is_recorded_once(sample_fleet, api_version):
    history.record("demo", [frame for scenario in sample_fleet for frame in scenario.frames], api_version)

    under_way = dict(Rollout.objects.filter(ended_at=None).values_list("name", "state"))
    assert under_way == {"payments-prod-api": "rolling", "ml-training-gpu": "stalled"}
    finished = Counter(Rollout.objects.filter(state="finished").values_list("namespace", flat=True))
    assert finished == {"payments": 2, "storefront": 6, "ml": 1, "ci": 3, "staging": 2}
    assert Rollout.objects.count() == 16
    assert HistoryEntry.objects.filter(kind="rollout-started").count() == 16
    reasons = Counter(MachineLife.objects.exclude(gone_at=None).values_list("gone_because", flat=True))
    assert reasons["remediation"] == 1
    assert not HistoryEntry.objects.filter(kind="gone").exclude(after=None)


@pytest.mark.parametrize("machines", [-5, 1, 2, 4, 107])
def test_extra_clusters_hold_exactly_the_machines_asked_for(machines):
    worlds = fleet.extra_clusters(datetime.now(UTC), machines)

    phases = [machine["status"]["phase"] for world in worlds for machine in world.all("Machine")]
    assert phases == ["Running"] * machines


@pytest.mark.parametrize(
    ("options", "message"),
    [({"machines": 10**9}, "between 0 and 50000"), ({"api_version": "v1"}, "v1beta2 or v1beta1")],
)
def test_bad_options_are_refused_before_anything_starts(tmp_path, options, message):
    with pytest.raises(LocalError, match=message), running_demo(tmp_path, **options):
        pass
