import pytest
from django.utils import timezone
from redis import RedisError

from pools.history.rollouts.models import Rollout
from pools.web.api import pools
from pools.web.visit import view_of
from tests.support.eks import eks
from tests.support.objects import Fleet, put, ref_to, set_condition
from tests.support.waiting import wait_for
from topology.records import Unseen


def set_node(local, shop, status):
    machine = shop.machines(shop.find("MachineDeployment", "web"))[0]
    set_condition(machine, "NodeReady", status)
    local.put(machine)


@pytest.mark.parametrize(
    "target", ["pool web", "pool local/default/MachineDeployment/web", "cluster default/shop"]
)
def test_it_shows_progress_until_the_target_is_healthy(command, local, shop, clock, target):
    set_node(local, shop, "False")
    clock.events = [lambda: None, lambda: set_node(local, shop, "True")]

    result = command("wait", *target.split())

    assert (result.code, clock.now) == (0, 6)
    assert result.err.count("is degraded") == 1
    assert "is healthy" in result.out


def test_a_change_that_arrives_just_after_the_first_check_is_not_missed(command, local, shop, clock):
    clock.events = [lambda: set_node(local, shop, "False")]

    assert command("wait", "pool", "web", "--timeout", "5s").code == 3


@pytest.mark.parametrize("target", ["pool web", "cluster shop"])
def test_stale_or_partial_data_and_another_version_are_not_success(command, local, shop, target):
    def check(*flags):
        return command("wait", *target.split(), "--timeout", "0", *flags)

    version = shop.find("MachineDeployment", "web")["spec"]["template"]["spec"]["version"]
    assert [check("--version", each).code for each in (version[1:], "1.99", "")] == [0, 3, 2]
    local.fail()
    assert (check().code, "out of date" in check().err) == (3, True)
    meta = Unseen.meta_for("example.com", "Thing", "default")
    local.put(Unseen(meta=meta, group="example.com", unseen_kind="Thing", reason="forbidden", message=""))
    assert (check().code, "incomplete" in check().err) == (3, True)


@pytest.mark.parametrize("target", ["pool eks", "cluster shop"])
@pytest.mark.parametrize(
    ("kind", "asked", "reported", "codes"),
    [
        ("KamajiControlPlane", "v1.34.9", "v1.34", [0, 3]),
        ("KamajiControlPlane", "v1.34", "v1.34.9", [0, 0]),
        ("AWSManagedControlPlane", "v1.34.9", "1.34.9", [0, 3]),
    ],
)
def test_a_hosted_control_plane_is_on_the_version_that_it_reports(
    command, local, target, kind, asked, reported, codes
):
    fleet = Fleet()
    plane = fleet.add("controlplane.cluster.x-k8s.io", kind, "eks", {"version": asked})
    plane["status"] |= {"version": reported, "ready": True, "externalManagedControlPlane": True}
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(plane)
    set_condition(fleet.cluster, "RemoteConnectionProbe", "True")
    local.load(fleet.objects)

    minor, patch = (
        command("wait", *target.split(), "--timeout", "0", "--version", each) for each in ("1.34", "1.34.9")
    )

    assert [minor.code, patch.code] == codes
    assert ("1.34.9 is not confirmed" in patch.err) == (patch.code == 3)


@pytest.mark.parametrize("target", ["pool group", "cluster shop"])
def test_the_patch_that_a_node_group_is_set_to_confirms_nothing(command, local, target):
    fleet, _ = eks("v1.33.9")
    local.load(fleet.objects)

    result = command("wait", *target.split(), "--timeout", "0", "--version", "1.33.9")

    assert (result.code, "1.33.9 is not confirmed" in result.err) == (3, True)


def test_unverified_is_not_success(command, local, shop):
    shop.machine_pool("eks", "AWSManagedMachinePool")
    local.load(shop.objects)

    results = [command("wait", *each.split(), "--timeout", "3") for each in ("pool eks", "cluster shop")]

    assert [(each.code, "is unverified" in each.err) for each in results] == [(3, True)] * 2


def test_a_name_must_be_exact_and_unique(command, local, shop, mirrored, clock):
    assert (command("wait", "pool", "we").code, clock.now) == (4, 30)
    other = mirrored("other")
    assert [
        command("wait", "pool", name, "--timeout", "0").code for name in ("web", "local/default/web")
    ] == [3, 0]

    twin = Fleet()
    twin.deployment("web")
    other.load(twin.objects)

    result = command("wait", "pool", "web")
    assert (result.code, "other/default/machinedeployment/web" in result.err) == (2, True)


def test_it_rides_out_an_outage_but_not_for_ever(command, local, clock, proxy, monkeypatch):
    def fail_once(request):
        monkeypatch.setattr(pools, "view_of", view_of)
        raise RedisError("away")

    monkeypatch.setattr(pools, "view_of", fail_once)
    result = command("wait", "pool", "web")
    assert (result.code, "[0:00] The dashboard cannot reach Redis" in result.err) == (0, True)

    monkeypatch.setenv("CAPI_DASHBOARD_URL", proxy(502).url)
    clock.now = 0
    assert (command("wait", "pool", "web").code, clock.now) == (4, 300)


@pytest.mark.parametrize(("ending", "code"), [("finished", 0), ("rolled-back", 1), ("unknown", 1)])
def test_a_rollout_succeeds_only_by_finishing(command, local, shop, clock, ending, code):
    pool = shop.find("MachineDeployment", "web")
    put(pool, "spec.template.spec.version", "v1.35.1")
    rollout = wait_for(lambda: local.put(pool).flush() or Rollout.objects.first())
    local.recorder.stop()
    clock.events = [lambda: Rollout.objects.update(state=ending, ended_at=timezone.now())]

    result = command("wait", "rollout", "default/web")

    assert (result.code, "0 of 3 machines on v1.35.1" in result.err) == (code, True)
    assert command("wait", "rollout", rollout.id).code == code
    # An earlier rollout is not the one that a pipeline has just started.
    assert command("wait", "rollout", "web", "--timeout", "0").code == 4
    local.fail()
    assert command("wait", "rollout", rollout.id, "--timeout", "0").code == (code or 3)


@pytest.mark.parametrize("timeout", ["soon", "-5", "1.5", "5x"])
def test_a_bad_timeout_is_refused(command, timeout):
    result = command("wait", "pool", "web", f"--timeout={timeout}")

    assert (result.code, "such as 90s" in result.err) == (2, True)
