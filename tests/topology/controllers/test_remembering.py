"""Controllers whose Deployments go, move or are hidden. The clock and the API server are fakes."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from tests.support.controllers import deployment, lease
from tests.support.objects import NOW
from topology.controllers import checking
from topology.controllers.checking import DEPLOYMENTS, LEASES, NOT_PERMITTED, ControllerCheck
from topology.controllers.dependence import stopped
from topology.kube.errors import Forbidden

AWS = "infrastructure-aws"


class Scene:
    def __init__(self):
        self.deployments, self.leases, self.renewing, self.refused = {}, {}, {}, set()
        self.seconds, self.check = 0, ControllerCheck()

    def server_time(self):
        return NOW + timedelta(seconds=self.seconds)

    def list(self, resource, namespace=None, label_selector="", field_selector=""):
        if resource in self.refused:
            raise Forbidden("refused")
        if resource is DEPLOYMENTS:
            return list(self.deployments.values())
        return [each for (where, _), each in self.leases.items() if where == namespace]

    def names(self, resource, label_selector):
        return []

    def install(self, namespace="capa", name="manager", *, ready=True, lease="leader", **options):
        raw = self.deployments[namespace, name] = deployment(AWS, name, namespace, **options)
        if not ready:
            raw["status"] = {}
        elif lease:
            self.renewing[namespace, lease] = name

    def delete(self, namespace="capa", name="manager"):
        del self.deployments[namespace, name]
        self.renewing = {key: of for key, of in self.renewing.items() if (key[0], of) != (namespace, name)}

    def restart(self):
        seen, self.check = self.check.seen.values(), ControllerCheck()
        self.check.recall(seen)

    def down(self, seconds=4):
        """The stopped controllers in that time, without repeats."""
        found = []
        for _ in range(seconds // 4):
            self.seconds += 4
            for key, name in self.renewing.items():
                self.leases[key] = lease(self.server_time(), f"{name}-6d8f7c9b54-x7k2p", key[1])
            self.report = self.check.run(self)
            names = " ".join(f"{each.namespace}/{each.name}" for each in stopped(self.report.controllers))
            found += [] if found[-1:] == [names] else [names]
        return found


@pytest.fixture
def scene(monkeypatch):
    scene = Scene()
    monkeypatch.setattr(checking, "time", SimpleNamespace(monotonic=lambda: scene.seconds))
    scene.install()
    assert scene.down() == [""]
    return scene


@pytest.fixture
def hung(scene):
    scene.renewing.clear()
    assert scene.down(60) == ["", "capa/manager"]
    return scene


def test_a_stopped_controller_stays_down_whatever_else_goes(hung):
    since = hung.report.controllers[0].since
    for step in (hung.delete, hung.restart, hung.leases.clear, hung.restart, hung.check.liveness.interrupted):
        step()
        assert hung.down(60) == ["capa/manager"]
    (found,) = hung.report.controllers
    assert (found.since, found.reason) == (since, "Its Deployment is gone.")


@pytest.mark.parametrize("with_its_lease", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_running_controller_that_is_deleted_is_down_after_the_usual_wait(scene, with_its_lease, restarts):
    scene.delete()
    if with_its_lease:
        scene.leases.clear()
    assert scene.down(32) == [""]
    if restarts:
        scene.restart()
    assert scene.down(24) == ["", "capa/manager"]


def test_one_that_never_held_a_lease_is_down_once_it_is_deleted(scene):
    scene.install("other", lease="", args=["--namespace=shop"])
    scene.delete()
    scene.check.seen.clear()
    assert scene.down() == [""]
    scene.delete("other")
    assert scene.down(60) == ["", "other/manager"]


@pytest.mark.parametrize("place", [("capa", "manager"), ("capa", "renamed"), ("moved", "manager")])
def test_an_upgrade_that_deletes_and_installs_is_no_fault(scene, place):
    scene.delete()
    assert scene.down(12) == [""]
    scene.install(*place, ready=False)
    assert scene.down(12) == [""]
    scene.install(*place)
    assert scene.down(120) == [""]
    assert [(each.namespace, each.name, each.gone) for each in scene.report.controllers] == [(*place, None)]


@pytest.mark.parametrize("place", [("capa", "manager"), ("capa", "renamed"), ("moved", "manager")])
def test_a_new_deployment_ends_the_fault_only_once_it_has_started(hung, place):
    hung.delete()
    hung.leases.clear()
    hung.down()
    hung.install(*place, ready=False)
    assert hung.down(20) == ["capa/manager"]
    hung.install(*place)
    assert hung.down(60) == [""]


def test_a_providers_other_deployment_does_not_stand_in_for_it(scene):
    scene.install(name="service-operator", lease="operator")
    scene.down()
    scene.delete()
    assert scene.down(120) == ["", "capa/manager"]


def test_a_deployment_that_takes_over_its_lease_does(scene):
    scene.install(name="renamed", lease="")
    scene.down()
    scene.delete()
    scene.renewing["capa", "leader"] = "renamed"
    assert scene.down(120) == [""]
    assert [each.name for each in scene.report.controllers] == ["renamed"]


def test_one_that_now_runs_elsewhere_is_known_by_its_lease_or_by_a_placeholder(hung):
    hung.delete()
    hung.renewing["capa", "leader"] = "laptop"
    assert hung.down(60) == [""]
    hung.renewing.clear()
    assert hung.down(60) == ["", "capa/manager"]
    hung.install(name="elsewhere", ready=False, args=[])
    hung.deployments["capa", "elsewhere"]["spec"]["replicas"] = 0
    assert hung.down(60) == [""]


@pytest.mark.parametrize("resource", [DEPLOYMENTS, LEASES])
def test_losing_a_permission_is_no_recovery(hung, resource):
    hung.refused.add(resource)
    assert hung.down(1200) == ["capa/manager"]
    hung.restart()
    assert hung.down(60) == ["capa/manager"]
    assert "It was down when last checked. The dashboard may not list" in hung.report.controllers[0].reason
    hung.refused.clear()
    hung.install()
    assert hung.down(8)[-1] == ""


def test_nor_is_it_a_fault(scene):
    scene.refused.add(DEPLOYMENTS)
    assert scene.down(1200) == [""]
    assert (scene.report.unchecked, scene.report.controllers[0].state) == (NOT_PERMITTED, "unknown")
