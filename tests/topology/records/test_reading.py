from datetime import UTC, datetime
from random import Random

import msgspec
import pytest

from tests.support.objects import CORE, INFRA, Fleet, annotate, put
from tests.support.odd import garble
from tests.support.recordings import at_checkpoint, is_mirrored, recorded_lines
from topology.records import (
    Bounds,
    KindRole,
    Node,
    Record,
    Ref,
    Strategy,
    Unreadable,
    keys,
    read,
    read_node,
    wanted_kinds,
)
from topology.records.versions import parse_version, plain_version, same_version

TIME = "2026-01-02T03:04:05Z"
WHEN = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
OLD_REF = {"apiVersion": f"{INFRA}/v1beta1", "kind": "DockerMachineTemplate", "name": "t", "namespace": "ns"}
NEW_REF = {"apiGroup": INFRA, "kind": "DockerMachineTemplate", "name": "t"}
TEMPLATE = Ref(INFRA, "DockerMachineTemplate", "ns", "t")
NEW_STYLE = [{"type": "Ready", "status": "True"}]
OLD_STYLE = [{"type": "Ready", "status": "False"}, {"type": "Resized", "status": "False", "severity": "Info"}]


def build(kind, version, fields, group=CORE):
    raw = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": "x", "namespace": "ns"}}
    for path, value in fields.items():
        put(raw, path, value)
    return raw


def in_both_versions(kind, *rows, group=CORE):
    """Each row is a field's v1beta1 path, its v1beta2 path, and its value in both or in each."""
    old = read(build(kind, "v1beta1", {row[0]: row[2] for row in rows}, group))
    new = read(build(kind, "v1beta2", {row[1]: row[-1] for row in rows}, group))
    assert msgspec.structs.replace(old, meta=new.meta) == new
    return new


def test_a_machine_deployment_reads_alike_in_both_versions():
    pool = in_both_versions(
        "MachineDeployment",
        ("spec.template.spec.infrastructureRef", "spec.template.spec.infrastructureRef", OLD_REF, NEW_REF),
        ("spec.strategy.type", "spec.rollout.strategy.type", "RollingUpdate"),
        ("spec.strategy.rollingUpdate.maxSurge", "spec.rollout.strategy.rollingUpdate.maxSurge", "25%"),
        ("spec.strategy.rollingUpdate.deletePolicy", "spec.deletion.order", "Oldest"),
        ("spec.rolloutAfter", "spec.rollout.after", TIME),
        ("status.v1beta2.readyReplicas", "status.readyReplicas", 2),
        ("status.readyReplicas", "status.deprecated.v1beta1.readyReplicas", 3),
        ("status.v1beta2.conditions", "status.conditions", NEW_STYLE),
        ("status.conditions", "status.deprecated.v1beta1.conditions", OLD_STYLE),
    )
    assert (pool.template.infra, pool.rollout_after) == (TEMPLATE, WHEN)
    assert pool.strategy == Strategy("RollingUpdate", "25%", None, "Oldest")
    assert (pool.reported_ready, pool.reported_ready_nodes) == (2, 3)
    assert [(each.type, each.status, each.old_style) for each in pool.conditions] == [
        ("Ready", "True", False),
        ("Resized", "False", True),
    ]


def test_a_control_plane_reads_alike_in_both_versions():
    pool = in_both_versions(
        "KubeadmControlPlane",
        (
            "spec.machineTemplate.infrastructureRef",
            "spec.machineTemplate.spec.infrastructureRef",
            OLD_REF,
            NEW_REF,
        ),
        ("spec.rolloutStrategy.rollingUpdate.maxSurge", "spec.rollout.strategy.rollingUpdate.maxSurge", 0),
        ("status.initialized", "status.initialization.controlPlaneInitialized", True),
        group="controlplane.cluster.x-k8s.io",
    )
    assert (pool.template.infra, pool.strategy.max_surge) == (TEMPLATE, 0)
    assert (pool.provisioned, pool.hosted) == (True, False)


def test_a_machine_reads_alike_in_both_versions():
    machine = in_both_versions(
        "Machine",
        ("spec.nodeDrainTimeout", "spec.deletion.nodeDrainTimeoutSeconds", "1h30m0s", 5400),
        ("status.infrastructureReady", "status.initialization.infrastructureProvisioned", True),
        ("status.failureMessage", "status.deprecated.v1beta1.failureMessage", "gone"),
        ("status.nodeRef", "status.nodeRef", {"kind": "Node", "name": "n"}, {"name": "n"}),
    )
    assert (machine.drain_timeout, machine.provisioned, machine.failure, machine.node) == (
        5400,
        True,
        "gone",
        "n",
    )


def test_a_cluster_reads_alike_in_both_versions():
    zones = {"a": {"controlPlane": True}, "b": {}}, [{"name": "a", "controlPlane": True}, {"name": "b"}]
    cluster = in_both_versions(
        "Cluster",
        ("spec.topology.class", "spec.topology.classRef.name", "base"),
        ("spec.topology.classNamespace", "spec.topology.classRef.namespace", "classes"),
        ("status.failureDomains", "status.failureDomains", *zones),
    )
    assert cluster.topology.cluster_class == Ref(CORE, "ClusterClass", "classes", "base")
    assert cluster.control_plane_zones == ("a",)


def test_a_health_check_reads_alike_in_both_versions():
    check = {"type": "Ready", "status": "Unknown"}
    rules = in_both_versions(
        "MachineHealthCheck",
        ("spec.maxUnhealthy", "spec.remediation.triggerIf.unhealthyLessThanOrEqualTo", "40%"),
        ("spec.nodeStartupTimeout", "spec.checks.nodeStartupTimeoutSeconds", "10m", 600),
        (
            "spec.unhealthyConditions",
            "spec.checks.unhealthyNodeConditions",
            [check | {"timeout": "5m0s"}],
            [check | {"timeoutSeconds": 300}],
        ),
    ).rules
    assert (rules.max_unhealthy, rules.startup_timeout) == ("40%", 600)
    assert rules.checks == (("Ready", "Unknown", 300),)


def test_old_style_conditions_alone_still_tell_node_health_and_the_deletion_step():
    conditions = [{"type": "NodeHealthy", "status": "True"}, {"type": "DrainingSucceeded", "status": "False"}]
    machine = read(build("Machine", "v1beta1", {"status.conditions": conditions}))
    assert machine.is_true("NodeReady")
    assert machine.condition("Deleting").reason == "DrainingNode"


@pytest.mark.parametrize("release", ["v1.10", "v1.14"])
def test_what_real_controllers_wrote_is_read_in_full(release):
    pools = at_checkpoint(f"{release}/provision", "healthy").pools()
    assert {name: (each.pool.desired, len(each.machines)) for name, each in pools.items()} == {
        "shop-cp": (3, 3),
        "shop-web": (3, 3),
        "shop-pool": (4, 4),
        "shop-eks": (3, 0),
    }
    assert pools["shop-cp"].pool.external_etcd
    assert pools["shop-pool"].pool.reported_up_to_date is None
    assert {each.kubelet_version for each in pools["shop-web"].machines} == {"v1.33.4"}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"spec.replicas": "3"}, "spec.replicas"),
        ({"spec.replicas": -1}, "spec.replicas"),
        ({"spec.replicas": True}, "spec.replicas"),
        ({"status": []}, "status is not an object"),
        ({"metadata.deletionTimestamp": "soon"}, "deletionTimestamp"),
        ({"metadata.name": None}, "no name"),
    ],
)
def test_a_field_that_would_mislead_makes_the_object_unreadable(fields, reason):
    record = read(build("MachinePool", "v1beta2", fields))
    assert isinstance(record, Unreadable)
    assert reason in record.reason


def test_a_bare_object_reads_as_unset():
    pool = read(build("MachinePool", "v1beta2", {"spec": None, "status": None}))
    assert (pool.desired, pool.conditions, pool.template.infra) == (None, (), None)


def test_an_unknown_condition_is_kept_and_a_long_message_cut():
    conditions = [{"type": "Odd", "status": "maybe", "message": "<b>" * 9999}]
    (condition,) = read(build("Machine", "v1beta2", {"status.conditions": conditions})).conditions
    assert (condition.status, len(condition.message), condition.message[:3]) == ("Unknown", 2000, "<b>")


def test_a_providers_kind_is_read_by_the_role_that_a_reference_gives_it():
    raw = build("Droplet", "v1", {"status.ready": True}, group="example.com")
    assert isinstance(read(raw), Unreadable)
    assert read(raw, KindRole.INFRA_MACHINE).ready


@pytest.mark.parametrize(
    ("group", "wanted"), [(INFRA, [(INFRA, "Secret", KindRole.INFRA_MACHINE)]), ("", []), ("apps", [])]
)
def test_references_lead_only_to_custom_kinds(group, wanted):
    reference = {"apiGroup": group, "kind": "Secret", "name": "x"}
    assert (
        list(wanted_kinds(read(build("Machine", "v1beta2", {"spec.infrastructureRef": reference})))) == wanted
    )


@pytest.mark.parametrize("value", [TIME, "2026-01-02 04:04:05 +0100 CET m=+1.5", "yes"])
def test_a_marks_time_comes_from_its_value_or_its_manager(value):
    raw = build("Machine", "v1beta2", {})
    annotate(raw, keys.MARK, value)
    if value == "yes":
        owned = {"f:metadata": {"f:annotations": {f"f:{keys.MARK}": {}}}}
        raw["metadata"]["managedFields"] = [{"time": TIME, "fieldsV1": owned}]
    assert read(raw).meta.annotated == {keys.MARK: WHEN}


@pytest.mark.parametrize(
    ("low", "high", "bounds"),
    [("1", "5", Bounds(1, 5)), (None, "5", Bounds(0, 5)), ("1", "0", None), ("1", "many", None)],
)
def test_autoscaler_bounds(low, high, bounds):
    raw = build("MachinePool", "v1beta2", {})
    annotate(raw, "cluster.k8s.io" + keys.AUTOSCALER_MIN, low)
    annotate(raw, "cluster.k8s.io" + keys.AUTOSCALER_MAX, high)
    assert read(raw).autoscaler == bounds


def test_a_node_that_merely_reports_in_is_unchanged():
    def node(beat):
        conditions = [{"type": "Ready", "status": "True", "lastHeartbeatTime": beat}]
        raw = {"metadata": {"name": "n", "resourceVersion": beat}, "status": {"conditions": conditions}}
        return read_node(raw, "ns", "shop")

    assert node("1") == node("2")


def test_versions_compare_without_vendor_suffixes():
    assert plain_version("1.33.5-eks-113cf36") == "v1.33.5"
    assert same_version("v1.33", "v1.33.5+rke2r1")
    assert not same_version("v1.33.4", "v1.33.5")
    assert parse_version("latest") is None


def assert_odd_copies_are_read_and_stored(objects, random):
    decoder = msgspec.msgpack.Decoder(Record)
    for _ in range(300):
        raw = garble(msgspec.json.decode(msgspec.json.encode(random.choice(objects))), random, changes=6)
        for record in (read(raw), read(raw, random.choice(list(KindRole))), read_node(raw, "ns", "shop")):
            assert decoder.decode(msgspec.msgpack.encode(record)) == record
            assert isinstance(record, Node) or all(group for group, _, _ in wanted_kinds(record))


@pytest.mark.parametrize("seed", range(2))
def test_odd_objects_never_raise_and_survive_storage(seed):
    fleet = Fleet()
    fleet.control_plane(replicas=1)
    fleet.deployment(replicas=1)
    fleet.machine_pool(
        "azure", "AzureMachinePool", 1, spec={"template": {"image": {"id": "a"}, "vmSize": "b"}}
    )
    template = {"ami": {"id": "a"}, "marketType": "Spot"}
    fleet.machine_pool("aws", "AWSMachinePool", 1, spec={"awsLaunchTemplate": template, "maxSize": 3})
    workers = {"machineDeployments": [{"class": "a", "strategy": {"type": "OnDelete", "rollingUpdate": {}}}]}
    fleet.add(CORE, "ClusterClass", "base", {"workers": workers})
    assert_odd_copies_are_read_and_stored(fleet.objects, Random(seed))


@pytest.mark.parametrize("name", ["v1.10/resource-set", "v1.14/resource-set", "v1.14/unhealthy-nodes"])
def test_odd_copies_of_recorded_objects_never_raise_and_survive_storage(name):
    objects = [line["object"] for line in recorded_lines(name) if "object" in line]
    one_of_each = {raw["kind"]: raw for raw in objects if is_mirrored(raw)}
    assert_odd_copies_are_read_and_stored(list(one_of_each.values()), Random(name))
