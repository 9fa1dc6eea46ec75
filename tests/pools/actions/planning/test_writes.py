"""What a plan's writes carry."""

import msgspec
import pytest

from tests.support.objects import Fleet, annotate, put
from tests.support.planning import (
    add_class,
    add_topology,
    plan_for,
)
from topology.records import keys

PAUSED = f"metadata.annotations.{keys.PAUSED}"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


@pytest.mark.parametrize(("action", "params"), [("scale", {"replicas": 5}), ("rollout", {}), ("pause", {})])
def test_no_plan_holds_a_secret_from_the_objects_that_it_changes(fleet, action, params):
    pool = fleet.deployment()
    add_topology(fleet, pool, replicas=3, variables={"overrides": [{"name": "key", "value": "hidden-text"}]})
    add_class(fleet)
    put(fleet.plane, "spec.kubeadmConfigSpec.files", [{"content": "hidden-text"}])
    for raw in fleet.objects:
        annotate(raw, "kubectl.kubernetes.io/last-applied-configuration", "hidden-text")
        raw["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "fleet"
    plans = [plan_for(fleet, action, target, **params) for target in (pool, fleet.plane)]
    assert all(plan.writes for plan in plans)
    assert b"hidden-text" not in msgspec.json.encode(plans)
