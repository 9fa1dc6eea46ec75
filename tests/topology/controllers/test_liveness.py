from datetime import timedelta

import pytest

from tests.support.controllers import SECRET, controller, deployment, lease
from tests.support.objects import INFRA, NOW
from topology.controllers.dependence import serves, stopped
from topology.controllers.liveness import ControllerObservation, Liveness
from topology.controllers.objects import read_deployment, read_lease
from topology.mirror.controllers import CHECK_EVERY
from topology.records import Machine, Meta, Ref

HOUR = 3600


def at(seconds):
    return NOW + timedelta(seconds=seconds)


class Scene:
    """One controller, looked at as often as the mirror does. Times are seconds from the start."""

    def __init__(self, skew=0, seconds=15, stamps=True, **options):
        self.deployment = deployment(**options)
        self.liveness = Liveness()
        self.now = 0
        self.holder = "manager-6d8f7c9b54-x7k2p"
        self._skew, self._seconds, self._stamps = skew, seconds, stamps
        self.renew()

    def renew(self, ago=0):
        raw = lease(at(self.now - ago + self._skew), self.holder, seconds=self._seconds)
        if self._stamps:
            renewal = {"time": at(self.now - ago).isoformat(), "fieldsV1": {"f:spec": {"f:renewTime": {}}}}
            labelling = {"time": at(self.now).isoformat(), "fieldsV1": {"f:metadata": {}}}
            raw["metadata"]["managedFields"] = [renewal, labelling]
        self.leases = [read_lease(raw)]

    def observe(self):
        observed = ControllerObservation(
            at(self.now), (read_deployment(self.deployment),), {"capi-system": self.leases}
        )
        (self.found,) = self.liveness.judge(observed, self.now)
        return self.found.state

    def states(self, seconds, renewing=False):
        """The states in that time, without repeats."""
        seen, end = [], self.now + seconds
        while self.now + CHECK_EVERY <= end:
            self.now += CHECK_EVERY
            if renewing:
                self.renew()
            seen.append(self.observe())
        return list(dict.fromkeys(seen))

    def outage(self, seconds):
        self.liveness.interrupted()
        self.now += seconds

    def condition(self, status, ago=0):
        changed = at(self.now - ago).isoformat()
        available = {"type": "Available", "status": str(status), "lastTransitionTime": changed}
        self.deployment["status"] = {"readyReplicas": int(status), "conditions": [available]}


def test_a_record_holds_the_version_and_no_secret_and_does_not_change_with_renewals():
    scene = Scene()
    scene.observe()
    first = scene.found
    scene.states(60, renewing=True)
    assert (scene.found, first.state, first.version) == (first, "running", "v1.14.0")
    assert SECRET not in repr((first, read_deployment(scene.deployment)))


@pytest.mark.parametrize("seconds", [15, 60])
@pytest.mark.parametrize("stamps", [True, False])
@pytest.mark.parametrize("skew", [0, HOUR, -HOUR])
def test_a_hung_controller_is_down_within_a_minute_whatever_its_clock_says(skew, stamps, seconds):
    scene = Scene(skew, seconds, stamps)
    alive = scene.states(120, renewing=True)
    assert "down" not in alive and alive[-1] == "running"
    assert scene.states(56) == ["running", "down"]
    assert "Pod is ready" in scene.found.reason
    assert scene.states(8, renewing=True) == ["running"]


@pytest.mark.parametrize(("seconds", "replicas"), [(15, 1), (15, 2), (60, 1), (60, 2)])
def test_a_restart_or_a_change_of_leader_raises_nothing(seconds, replicas):
    scene = Scene(seconds=seconds)
    scene.deployment["spec"]["replicas"] = replicas
    seen = scene.states(20, renewing=True)
    if replicas == 1:
        scene.condition(False)
        seen += scene.states(12)
        scene.condition(True)
    seen += scene.states(seconds + 8)
    scene.holder = "manager-5c9b8d7f66-q4w8z"
    assert {*seen, *scene.states(20, renewing=True)} == {"running"}


def test_a_leader_that_steps_down_raises_nothing_until_none_follows():
    scene = Scene(args=())
    scene.states(20, renewing=True)
    scene.holder, scene._seconds = "", 1
    assert scene.states(4, renewing=True) + scene.states(30) == ["running", "running"]
    assert scene.states(26)[-1] == "down"


def test_a_new_worker_knows_at_once_how_long_it_has_been_down():
    scene = Scene(skew=2 * HOUR)
    scene.renew(ago=HOUR)
    assert [scene.observe(), *scene.states(4)] == ["unknown", "down"]
    assert scene.found.since == at(-HOUR)


def test_a_dead_controller_whose_clock_was_ahead_never_looks_alive():
    assert Scene(skew=HOUR, stamps=False).states(60) == ["unknown", "down"]


def test_after_an_outage_a_controller_has_time_to_come_back():
    scene = Scene()
    scene.states(20, renewing=True)
    scene.outage(600)
    assert scene.states(30) + scene.states(8, renewing=True) == ["unknown", "running"]


def test_one_that_died_during_an_outage_does_not_look_alive():
    scene = Scene()
    scene.states(20, renewing=True)
    scene.outage(600)
    scene.renew(ago=300)
    assert scene.states(56) == ["unknown", "down"]


def test_an_outage_is_no_recovery():
    scene = Scene()
    scene.states(60)
    scene.outage(600)
    assert scene.states(60) == ["down"]


@pytest.mark.parametrize(
    ("args", "leases", "words"),
    [
        ((), [], "without leader election"),
        (("--leader-elect=false",), [lease(at(-HOUR))], "without leader election"),
        ((), [lease(at(-HOUR), "other-6d8f7c9b54-x7k2p")], "without leader election"),
        ((), [lease(at(-HOUR), "manager-two-6d8f7c9b54-x7k2p")], "without leader election"),
        (("--leader-elect",), None, "may not list Leases"),
    ],
)
def test_without_a_lease_of_its_own_it_is_not_checked(args, leases, words):
    scene = Scene(args=args)
    scene.leases = leases and [read_lease(each) for each in leases]
    assert scene.states(300) == ["unknown"]
    assert words in scene.found.reason


def test_a_lease_left_from_before_leader_election_was_turned_off_counts_for_nothing():
    scene = Scene(args=())
    progress = {"type": "Progressing", "message": 'ReplicaSet "manager-77b5d" has successfully progressed.'}
    scene.deployment["status"]["conditions"] = [progress]
    assert scene.states(300) == ["unknown"]


def test_without_a_lease_a_deployment_with_no_ready_pod_is_down():
    scene = Scene(args=())
    scene.leases = []
    scene.condition(False)
    assert scene.states(56) == ["unknown", "down"]


def test_one_that_is_scaled_to_zero_is_down_unless_its_lease_is_renewed_from_elsewhere():
    scene = Scene()
    scene.deployment |= {"status": {}, "spec": scene.deployment["spec"] | {"replicas": 0}}
    scene.holder = "laptop"
    assert scene.states(120, renewing=True) == ["running"]
    assert scene.states(56)[-1] == "down"
    assert "scaled to zero" in scene.found.reason


def test_a_pod_name_that_kubernetes_cut_short_is_recognised():
    name = "capi-kubeadm-control-plane-controller-manager-of-the-fleet"
    holder = f"{name}-6d8f7c9b54-"[:58] + "x7k2p"
    assert read_deployment(deployment(name=name)).holds(read_lease(lease(NOW, holder)))


@pytest.mark.parametrize(
    ("provider", "fields", "group", "kind", "served"),
    [
        ("cluster-api", {}, INFRA, "AzureMachine", True),
        ("cluster-api", {"watch_namespace": "other"}, INFRA, "AzureMachine", False),
        ("cluster-api", {"watch_filter": "blue"}, INFRA, "AzureMachine", False),
        ("infrastructure-aws", {}, INFRA, "AWSMachineTemplate", True),
        ("infrastructure-aws", {}, INFRA, "AzureMachine", False),
        ("infrastructure-aws", {}, "controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", True),
        ("infrastructure-aws", {"crds": (f"rosamachinepools.{INFRA}",)}, INFRA, "ROSAMachinePool", True),
        ("control-plane-kubeadm", {}, "controlplane.cluster.x-k8s.io", "KubeadmControlPlane", True),
        ("control-plane-kubeadm", {}, "bootstrap.cluster.x-k8s.io", "KubeadmConfig", False),
        ("ipam-in-cluster", {}, INFRA, "AWSMachine", False),
    ],
)
def test_what_depends_on_a_controller(provider, fields, group, kind, served):
    subject = Machine(meta=Meta(Ref("cluster.x-k8s.io", "Machine", "shop", "a")))
    assert serves(controller(provider, **fields), subject, [Ref(group, kind, "shop", "a")]) is served


def test_a_second_installation_takes_over_but_a_helper_beside_it_does_not():
    down = controller()
    assert stopped([down, controller(state="running", namespace="new")]) == ()
    assert stopped([down, controller(state="running")]) == (down,)
    assert stopped([down, controller(state="running", namespace="new", watch_namespace="a")]) == (down,)
