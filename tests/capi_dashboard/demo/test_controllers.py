"""The simulated controllers behave as Cluster API's do, misleading status included."""

import pytest

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import condition, is_false, is_true
from capi_dashboard.demo.manifests import label_value
from capi_dashboard.demo.objects import annotate, deleting, get, name, stamp
from tests.support.simulation import Shop, settle

NEXT = "v1.34.1"


@pytest.mark.parametrize("kind", ["deployment", "control plane", "docker", "azure"])
def test_an_upgrade_replaces_every_machine_and_never_runs_short(kind):
    shop = Shop(kind if kind == "azure" else "docker")
    pool, path = shop.plane, "spec.version"
    if kind != "control plane":
        pool = (shop.deployment if kind == "deployment" else shop.machine_pool)("web", 3)
        path = "spec.template.spec.version"
    before, ready, total = shop.names(pool), set(), set()

    def observe(world):
        machines = [m for m in world.all("Machine") if name(world.pool_of(m)) == name(pool)]
        ready.add(sum(is_true(machine, "Ready") for machine in machines))
        total.add(sum(not deleting(machine) for machine in machines))

    shop.set(pool, path, NEXT, observe)

    assert before.isdisjoint(shop.names(pool))
    assert [get(m, "status.nodeInfo.kubeletVersion") for m in shop.machines(pool)] == [NEXT] * 3
    assert (min(ready), max(total)) == (3, 4)


@pytest.mark.parametrize("provider", ["docker", "azure"])
def test_a_mark_and_a_decrement_take_the_marked_pool_machine(provider):
    shop = Shop(provider)
    pool = shop.machine_pool("web", 4)
    before, chosen = shop.names(pool), shop.machines(pool)[2]

    with shop.world.edit(chosen) as machine:
        annotate(machine, keys.MARK, "yes")
    with shop.world.edit(pool) as edited:
        edited["spec"]["replicas"] = 3

    assert shop.names(pool) == before - {name(chosen)}


@pytest.mark.parametrize(("provider", "replaced"), [("azure", True), ("docker", False), ("aws", False)])
def test_a_mark_alone_replaces_a_machine_only_on_azure(provider, replaced):
    shop = Shop(provider)
    pool = shop.machine_pool("web", 3)
    chosen = shop.machines(pool)[1]

    shop.annotate(chosen, keys.MARK)

    assert (name(chosen) not in shop.names(pool)) == replaced
    assert len(shop.machines(pool)) == 3


def test_a_dead_node_changes_nothing_on_its_pool_and_is_flagged_but_not_replaced():
    shop = Shop()
    pool = shop.machine_pool("web", 3)
    shop.health_check(pool)
    before, dead = shop.now(pool), shop.machines(pool)[0]

    shop.annotate(dead, keys.DEAD_NODE)

    assert shop.now(pool) == before
    assert is_false(shop.now(dead), "OwnerRemediated")
    assert get(shop.now(dead), "status.phase") == "Running"


def test_a_control_plane_keeps_a_member_that_recovers_before_it_can_be_replaced():
    shop = Shop()
    shop.health_check(shop.plane, max_unhealthy="100%")
    members = shop.machines(shop.plane)
    for dead in (True, False):
        for member in members:
            with shop.world.edit(member) as edited:
                annotate(edited, keys.DEAD_NODE, "" if dead else None)
        assert [is_false(shop.now(each), "OwnerRemediated") for each in members] == [dead] * 3

    assert shop.names(shop.plane) == set(map(name, members))


@pytest.mark.parametrize(("failures", "replaced"), [(1, 1), (2, 0)])
def test_a_health_check_replaces_machines_unless_too_many_fail(failures, replaced):
    shop = Shop()
    pool = shop.deployment("web", 3)
    check = shop.health_check(pool, max_unhealthy=1)
    before = shop.names(pool)

    for machine in shop.machines(pool)[:failures]:
        with shop.world.edit(machine) as edited:
            annotate(edited, keys.DEAD_NODE, "")

    assert len(before - shop.names(pool)) == replaced
    assert is_true(shop.now(check), "RemediationAllowed") == bool(replaced)


def test_a_blocked_drain_names_its_cause_and_absorbs_a_decrement_until_it_is_skipped():
    shop = Shop()
    pool = shop.deployment("web", 3)
    stuck, marked, other = shop.machines(pool)
    shop.annotate(stuck, keys.BLOCKED_DRAIN, "shop/orders-0/orders")
    shop.world.delete(stuck)
    shop.annotate(marked, keys.MARK)
    shop.set(pool, "spec.replicas", 2)

    stage = condition(shop.now(stuck), "Deleting")
    assert stage["reason"] == "DrainingNode"
    assert "Pod shop/orders-0" in stage["message"]
    assert "budget orders " in stage["message"]
    shop.annotate(stuck, keys.SKIP_DRAIN)
    assert shop.names(pool) == {name(marked), name(other)}


def test_a_stuck_volume_holds_a_deletion_until_the_wait_is_skipped():
    shop = Shop()
    (machine,) = shop.machines(shop.deployment("web", 1))
    shop.annotate(machine, keys.STUCK_VOLUME, "shop/data-0")

    shop.world.delete(machine)

    assert condition(shop.now(machine), "Deleting")["reason"] == "WaitingForVolumeDetach"
    shop.annotate(machine, keys.SKIP_VOLUMES)
    assert shop.now(machine) is None


def test_a_machine_over_quota_quotes_the_cloud_and_starts_once_there_is_room():
    shop = Shop()
    pool = shop.deployment("web", 0)
    shop.annotate(pool, keys.OUT_OF_QUOTA, "No vCPUs left")

    shop.set(pool, "spec.replicas", 1)

    (machine,) = shop.machines(pool)
    assert condition(machine, "InfrastructureReady")["message"] == "No vCPUs left"
    shop.annotate(pool, keys.OUT_OF_QUOTA, None)
    assert is_true(shop.now(machine), "Ready")


@pytest.mark.parametrize("kind", ["deployment", "template", "control plane", "docker", "azure", "eks"])
def test_a_rollout_that_is_over_quota_says_so_and_going_back_ends_it(kind):
    shop = Shop(kind if kind in ("azure", "eks") else "docker")
    pool, path, change = shop.plane, "spec.version", NEXT
    if kind != "control plane":
        pool = (shop.deployment if kind in ("deployment", "template") else shop.machine_pool)("web", 3)
        path = "spec.template.spec.version"
    if kind == "template":
        path, change = "spec.template.spec.infrastructureRef.name", name(shop.plane)
    before, previous = shop.names(pool), get(pool, path)
    shop.annotate(pool, keys.OUT_OF_QUOTA, "No vCPUs left")

    def quoted():
        return any("No vCPUs left" in str(obj.get("status")) for obj in shop.world.everything())

    assert not quoted()
    shop.set(pool, path, change)
    assert quoted()
    shop.set(pool, path, previous)
    assert not quoted()
    assert shop.names(pool) == before
    assert all(is_true(machine, "Ready") for machine in shop.machines(pool))


def test_an_rke2_control_plane_scales_and_upgrades():
    shop = Shop("aws", "v1.33.5+rke2r1")
    before = shop.names(shop.plane)
    shop.set(shop.plane, "spec.replicas", 5)
    assert get(shop.now(shop.plane), "status.readyReplicas") == 5

    shop.set(shop.plane, "spec.version", f"{NEXT}+rke2r1")

    assert before.isdisjoint(shop.names(shop.plane))
    assert get(shop.now(shop.plane), "status.version") == f"{NEXT}+rke2r1"
    assert (len(shop.world.all("RKE2Config")), shop.world.all("KubeadmConfig")) == (5, [])


@pytest.mark.parametrize(("version", "takes_time"), [("v1.34", True), (NEXT, True), ("v1.33.6", False)])
def test_a_hosted_control_plane_finishes_its_upgrade(version, takes_time):
    shop, updating = Shop("eks"), set()

    def observe(world):
        updating.add(is_true(world.find(shop.plane["kind"], name(shop.plane)), "EKSControlPlaneUpdating"))

    shop.set(shop.plane, "spec.version", version, observe)

    assert updating == {False, takes_time}
    assert get(shop.now(shop.plane), "status.version") == version


def test_a_paused_cluster_holds_a_deletion_until_it_is_resumed():
    shop = Shop()
    pool = shop.deployment("web", 2)
    machine = shop.machines(pool)[0]
    shop.set(shop.cluster, "spec.paused", True)

    shop.world.delete(machine)

    assert is_true(shop.now(machine), "Ready")
    shop.set(shop.cluster, "spec.paused", None)
    assert shop.now(machine) is None
    assert len(shop.machines(pool)) == 2


def test_pausing_a_machine_pool_does_not_stop_its_provider():
    shop = Shop("azure")
    pool = shop.machine_pool("web", 2)
    shop.annotate(pool, keys.PAUSED)

    shop.set(pool, "spec.replicas", 3)

    assert sum(len(cloud.instances(found)) for found in shop.world.all("AzureMachinePoolMachine")) == 3


def test_a_paused_deployment_scales_but_does_not_roll():
    shop = Shop()
    pool = shop.deployment("web", 2)
    before = shop.names(pool)
    shop.set(pool, "spec.paused", True)

    shop.set(pool, "spec.rollout.after", stamp(shop.world.now))
    shop.set(pool, "spec.replicas", 3)

    assert before < shop.names(pool)


def test_the_cloud_resets_replicas_that_it_manages():
    shop = Shop("eks")
    pool = shop.machine_pool("web", 2)
    shop.annotate(pool, keys.MANAGED_BY)

    shop.set(pool, "spec.replicas", 5)

    assert get(shop.now(pool), "spec.replicas") == 2


class TestTopology:
    @pytest.fixture
    def shop(self):
        shop = Shop()
        deferred = {"annotations": {keys.DEFER_UPGRADE: ""}}
        shop.topology(
            1,
            [
                {"class": "general", "name": "jobs", "replicas": 2, "metadata": deferred},
                {"class": "stateful", "name": "store"},
            ],
            [{"class": "pool", "name": "burst", "replicas": 1}],
        )
        settle(shop.world)
        shop.jobs, shop.store = shop.world.all("MachineDeployment")
        (shop.burst,) = shop.world.all("MachinePool")
        return shop

    def test_direct_edits_are_undone_only_where_the_entry_has_the_field(self, shop):
        shop.set(shop.jobs, "spec.replicas", 4)
        shop.set(shop.store, "spec.replicas", 4)

        assert (len(shop.machines(shop.jobs)), len(shop.machines(shop.store))) == (2, 4)

    def test_the_control_plane_upgrades_first_while_deferred_and_on_delete_pools_wait(self, shop):
        seen = set()

        def observe(world):
            plane, pool = (world.find(obj["kind"], name(obj)) for obj in (shop.plane, shop.burst))
            seen.add((get(plane, "status.version"), get(pool, "spec.template.spec.version")))

        shop.set(shop.cluster, "spec.topology.version", NEXT, observe)

        assert (shop.version, NEXT) not in seen
        assert [m["spec"]["version"] for m in shop.machines(shop.burst)] == [NEXT]
        assert get(shop.now(shop.jobs), "spec.template.spec.version") == shop.version
        assert "deferred" in condition(shop.now(shop.cluster), "TopologyReconciled")["message"]
        (waiting,) = shop.machines(shop.store)
        assert is_false(waiting, "UpToDate")
        shop.world.delete(waiting)
        assert [m["spec"]["version"] for m in shop.machines(shop.store)] == [NEXT]


def test_a_long_name_is_hashed_in_labels_as_upstream_does():
    assert label_value("machineSetName" * 12) == "hash_FR_ghQ_z"
