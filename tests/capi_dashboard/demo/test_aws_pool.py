"""The simulated AWSMachinePool has the real provider's lag, stale lists, errors and comparison of fields."""

from datetime import timedelta

import pytest

from capi_dashboard.demo import keys
from capi_dashboard.demo.conditions import condition, is_true
from capi_dashboard.demo.controllers import auto_scaling_group, join_token
from capi_dashboard.demo.objects import annotate, deleting, get, name, put
from capi_dashboard.demo.world import REALISTIC
from tests.support.simulation import ClusterBuilder, new_world, settle, simulate

NEXT = "v1.34.1"
TYPE = "spec.awsLaunchTemplate.instanceType"


class Web:
    def __init__(self, namespace="default", **options):
        self.world = new_world(namespace, pace=REALISTIC)
        cluster = ClusterBuilder(self.world, "shop", "aws")
        cluster.machine_pool("web", 3, **options)
        settle(self.world)
        self.first = self.running

    def find(self, kind):
        return self.world.find(kind, "shop-web")

    @property
    def infra(self):
        return self.find("AWSMachinePool")

    @property
    def running(self):
        return {each.provider_id for each in auto_scaling_group.find(self.infra).running}

    @property
    def listed(self):
        return set(get(self.infra, "spec.providerIDList", ()))

    @property
    def version(self):
        return get(self.infra, "status.launchTemplateVersion")

    def records(self, path):
        return [get(each, path) for each in self.world.all("AWSMachine")]

    def set(self, kind, path, value):
        with self.world.edit(self.find(kind)) as edited:
            put(edited, path, value)

    def fault(self, key, value=""):
        with self.world.edit(self.find("MachinePool")) as edited:
            annotate(edited, key, value)

    def wait(self, seconds):
        until = self.world.now + timedelta(seconds=seconds)
        settle(self.world, until)
        self.world.now = max(until, self.world.now)

    def watch(self, read):
        """Each value that `read` gives until the controllers rest."""
        seen = []
        settle(self.world, observe=lambda world: seen.append(read()))
        return seen


@pytest.mark.parametrize(("machines", "lag"), [(True, 180), (False, 600)])
def test_a_scale_up_is_unreported_until_the_next_sync(machines, lag):
    web = Web(machines=machines)
    web.set("MachinePool", "spec.replicas", 5)

    web.wait(lag - 5)
    assert (len(web.running), len(web.listed), get(web.infra, "status.replicas")) == (5, 3, 3)
    web.wait(10)
    assert web.listed == web.running
    assert len(web.world.all("Machine")) == 5 * machines


def test_a_machine_sees_its_instance_terminated_before_the_list_does():
    web = Web()
    web.set("MachinePool", "spec.replicas", 2)

    web.wait(30)
    assert (len(web.running), web.records("status.instanceState")) == (2, ["running"] * 3)
    web.wait(60)
    (lost,) = (each for each in web.world.all("Machine") if not is_true(each, "Ready"))
    assert condition(lost, "InfrastructureReady")["reason"] == "InstanceTerminated"
    assert condition(lost, "NodeReady")["reason"] == "NodeDeleted"
    assert sorted(web.records("status.instanceState")) == ["running", "running", "terminated"]
    assert (web.listed, deleting(lost)) == (web.first, False)
    web.wait(100)
    assert set(web.records("spec.providerID")) == web.listed == web.running


def test_the_group_ignores_marks():
    web = Web()
    first, _, last = web.world.all("Machine")
    with web.world.edit(last) as edited:
        annotate(edited, keys.MARK, "")
    web.set("MachinePool", "spec.replicas", 2)
    settle(web.world)

    assert web.first - web.running == {first["spec"]["providerID"]}


@pytest.mark.parametrize("slow", [False, True])
def test_a_slow_group_gets_a_second_machine_for_a_terminated_instance(slow):
    web = Web()
    web.fault(keys.SLOW_GROUP, "" if slow else None)
    victim = web.world.all("Machine")[0]
    instance = victim["spec"]["providerID"]
    web.world.delete(victim)

    seen = web.watch(lambda: web.world.all("AWSMachine"))

    last = {name(each): each for found in seen for each in found if each["spec"]["providerID"] == instance}
    del last[name(victim)]
    assert [get(each, "status.instanceState") for each in last.values()] == ["terminated"] * slow
    assert set(web.records("spec.providerID")) == web.running
    assert len(web.running - web.first) == 1


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("AWSMachinePool", TYPE, "m7i.large"),
        ("AWSMachinePool", "spec.awsLaunchTemplate.sshKeyName", "ops"),
        ("AWSMachinePool", "spec.additionalTags", {"rolled": "now"}),
        ("MachinePool", "spec.template.spec.version", NEXT),
        ("MachinePool", "metadata.annotations", {keys.NEW_IMAGE: "june"}),
    ],
)
def test_a_refresh_ends_each_instance_before_its_successor_starts(kind, path, value):
    web = Web()
    web.set(kind, path, value)

    sizes = web.watch(lambda: len(web.running))

    assert set(sizes) == {2, 3}
    assert (web.version, web.running & web.first, web.listed) == ("2", set(), web.running)


def test_machines_record_their_own_type_and_image():
    web = Web()
    (image,) = set(web.records("spec.ami.id"))
    web.set("AWSMachinePool", TYPE, "m7i.large")
    web.set("MachinePool", "spec.template.spec.version", NEXT)

    web.wait(200)

    found = set(zip(web.records("spec.instanceType"), web.records("spec.ami.id"), strict=True))
    assert {(size, each == image) for size, each in found} == {("m6i.xlarge", True), ("m7i.large", False)}
    settle(web.world)
    assert [get(each, "spec.version") for each in web.world.all("Machine")] == [NEXT] * 3


def test_a_pool_without_machines_claims_to_be_up_to_date_throughout_a_refresh():
    web = Web(machines=False)
    web.set("AWSMachinePool", "spec.additionalTags", {"rolled": "now"})

    assert set(web.watch(lambda: get(web.find("MachinePool"), "status.upToDateReplicas"))) == {3}
    assert (len(web.listed), web.listed & web.first) == (3, set())


def test_going_back_midway_restarts_the_refresh_and_replaces_matching_instances_too():
    web = Web()
    web.set("AWSMachinePool", TYPE, "m7i.large")
    web.wait(60)
    midway = web.running
    assert len(midway & web.first) == 2

    web.set("AWSMachinePool", TYPE, "m6i.xlarge")
    web.wait(20)
    assert (web.version, auto_scaling_group.find(web.infra).to_refresh) == ("2", [])
    settle(web.world)
    assert (web.version, web.running & midway) == ("3", set())


@pytest.mark.parametrize(
    ("options", "kind", "path", "value", "version"),
    [
        ({}, "AWSMachinePool", "spec.awsLaunchTemplate.rootVolume", {"size": 200}, "1"),
        ({"refreshPreferences": {"disable": True}}, "AWSMachinePool", TYPE, "m7i.large", "2"),
        (
            {"awsLaunchTemplate": {"ami": {"id": "ami-1"}}},
            "MachinePool",
            "spec.template.spec.version",
            NEXT,
            "1",
        ),
    ],
)
def test_some_edits_replace_nothing(options, kind, path, value, version):
    web = Web(**options)
    web.set(kind, path, value)
    settle(web.world)

    assert (web.version, web.running) == (version, web.first)


def test_a_bootstrap_edit_waits_for_the_token_to_rotate_and_refreshes_nothing():
    web = Web()
    token = get(web.find("KubeadmConfig"), join_token.TOKEN)
    web.set("KubeadmConfig", "spec.files", [{"path": "/etc/agent.conf", "content": "new"}])

    seen = web.watch(lambda: (get(web.find("KubeadmConfig"), join_token.TOKEN) != token, web.version))

    assert list(dict.fromkeys(seen)) == [(False, "1"), (True, "1"), (True, "2")]
    assert web.running == web.first


def test_a_refresh_goes_on_while_the_provider_is_stopped():
    web = Web()
    web.set("AWSMachinePool", TYPE, "m7i.large")
    web.wait(5)
    web.world.stopped = frozenset(["infrastructure-aws"])
    settle(web.world)

    assert (web.running & web.first, web.listed) == (set(), web.first)


def test_a_group_that_is_out_of_quota_is_short_and_says_nothing():
    web = Web()
    web.fault(keys.OUT_OF_QUOTA, "No vCPUs left")
    web.set("AWSMachinePool", TYPE, "m7i.large")
    settle(web.world)

    assert len(web.listed) == 2
    assert {each["status"] for each in web.infra["status"]["conditions"]} == {"True"}
    assert not web.world.events


def test_a_denied_describe_is_unknown_beside_ready():
    web = Web()
    web.fault(keys.ACCESS_DENIED)
    web.set("MachinePool", "spec.replicas", 4)
    web.wait(60)
    denied = condition(web.infra, "ASGReady")
    assert (denied["status"], denied["reason"], is_true(web.infra, "Ready")) == (
        "Unknown",
        "ASGNotFound",
        True,
    )
    assert "AccessDenied" in denied["message"]

    web.wait(600)
    assert condition(web.infra, "ASGReady")["lastTransitionTime"] > denied["lastTransitionTime"]
    assert web.running == web.first
    web.fault(keys.ACCESS_DENIED, None)
    settle(web.world)
    assert (is_true(web.infra, "ASGReady"), len(web.listed)) == (True, 4)


@pytest.mark.parametrize(
    ("refusal", "replicas", "words"), [("No subnet", 4, "No subnet"), (None, 11, "max size:10")]
)
def test_a_refused_update_shows_only_in_an_event(refusal, replicas, words):
    web = Web()
    web.fault(keys.REFUSED_UPDATE, refusal)
    web.wait(600)
    status = web.infra["status"]
    assert not web.world.events

    web.set("MachinePool", "spec.replicas", replicas)
    web.wait(600)

    (event,) = web.world.events.values()
    assert (event["reason"], event["involvedObject"]["uid"]) == ("FailedUpdate", web.infra["metadata"]["uid"])
    assert words in event["message"]
    assert event["count"] > 5
    assert (web.infra["status"], web.running) == (status, web.first)


def test_the_event_reaches_a_server_and_is_counted_there(api_server, namespace):
    web = Web(namespace)
    web.fault(keys.REFUSED_UPDATE)
    controllers = simulate(api_server, web.world)
    web.world = controllers.world
    for replicas in (4, 5):
        controllers.settle()
        web.set("MachinePool", "spec.replicas", replicas)
    controllers.settle()

    (event,) = api_server.list("Event", namespace)
    assert (event["type"], event["reason"], event["count"]) == ("Warning", "FailedUpdate", 2)
