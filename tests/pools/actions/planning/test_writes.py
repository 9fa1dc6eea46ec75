"""What a plan's writes carry."""

import msgspec
import pytest

from pools.actions.planning.writes import edited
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


ENTRY = ("spec", "topology", "workers", "machineDeployments", "[b]")
SIZE = (*ENTRY, "variables", "overrides", "[size]")


def cluster_with(**entry):
    return {
        "spec": {"topology": {"workers": {"machineDeployments": [{"name": "a"}, {"name": "b", **entry}]}}}
    }


def test_a_json_patch_adds_a_list_item_that_is_missing():
    after, operations = edited(cluster_with(), {(*SIZE, "value"): "large"})
    assert after == cluster_with(variables={"overrides": [{"name": "size", "value": "large"}]})
    assert operations[0] == {
        "op": "test",
        "path": "/spec/topology/workers/machineDeployments/1/name",
        "value": "b",
    }


def test_a_json_patch_leaves_no_empty_list_behind():
    size, disk = {"name": "size", "value": "large"}, {"name": "disk", "value": 1}
    assert edited(cluster_with(variables={"overrides": [size]}), {SIZE: None})[0] == cluster_with()
    after, operations = edited(cluster_with(variables={"overrides": [disk, size]}), {SIZE: None})
    assert after == cluster_with(variables={"overrides": [disk]})
    assert [each["op"] for each in operations] == ["test", "test", "remove"]
    assert edited(cluster_with(), {SIZE: None})[1] == []


def test_items_without_names_are_picked_by_their_place():
    after, operations = edited({"spec": {"types": [{"type": "a"}]}}, {("spec", "types", "[0]", "type"): "b"})
    assert after == {"spec": {"types": [{"type": "b"}]}}
    assert operations == [{"op": "add", "path": "/spec/types/0/type", "value": "b"}]
