"""Losing sight of a fault never closes its problem, and one cause is one problem however far it reaches."""

import pytest
from django.apps import apps

from pools.history.problems.models import Fault
from pools.history.problems.notifications import announce_problems
from tests.support.controllers import controller
from tests.support.health import unseen
from tests.support.objects import CORE, NOW, Fleet, set_condition
from tests.support.planted import SECRET
from tests.support.problems import PLEG, faults, kubelet_says
from tests.support.rolling import stamp
from tests.support.timeline import Worker

pytestmark = pytest.mark.django_db
NODE_CONDITIONS = ("Ready", "NodeReady", "NodeHealthy")


def machines_forbidden(fleet, sick):
    hidden = unseen(CORE, "Machine")
    return [each for each in fleet.objects if each["kind"] != "Machine"] + [hidden], {"unseen": (hidden,)}


def machine_sets_forbidden(fleet, sick):
    hidden = unseen(CORE, "MachineSet")
    return [each for each in fleet.objects if each["kind"] != "MachineSet"] + [hidden], {"unseen": (hidden,)}


def namespace_dropped(fleet, sick):
    return [], {"namespaces": ("other",)}


def machine_unreadable(fleet, sick):
    sick["spec"] = "garbled"
    return fleet.objects, {}


def machine_disowned(fleet, sick):
    sick["metadata"] |= {"ownerReferences": [], "labels": {}}
    return fleet.objects, {}


def status_wiped(fleet, sick):
    del sick["status"]
    return fleet.objects, {}


def node_cannot_be_inspected(fleet, sick):
    for type in NODE_CONDITIONS:
        set_condition(
            sick, type, "Unknown", "InternalError", "Please check controller logs", since=stamp(NOW)
        )
    return fleet.objects, {}


def connection_just_lost(fleet, sick):
    for type in NODE_CONDITIONS:
        set_condition(sick, type, "Unknown", "ConnectionDown", "Last successful probe", since=stamp(NOW))
    return fleet.objects, {}


def cluster_paused(fleet, sick):
    fleet.cluster["spec"]["paused"] = True
    return fleet.objects, {}


def controller_stopped(fleet, sick):
    return [*fleet.objects, controller()], {"controllers": (controller(),)}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "blinding",
    [
        machines_forbidden,
        machine_sets_forbidden,
        namespace_dropped,
        machine_unreadable,
        machine_disowned,
        status_wiped,
        node_cannot_be_inspected,
        connection_just_lost,
        cluster_paused,
        controller_stopped,
    ],
)
def test_a_problem_stays_open(blinding, restarts):
    fleet = Fleet()
    sick = fleet.machines(fleet.deployment("web", 3))[0]
    kubelet_says(sick, NOW)
    worker = Worker().see(fleet.objects)
    (first,) = faults()
    objects, report = blinding(fleet, sick)
    worker = Worker(now=worker.now) if restarts else worker
    for seconds in (1, 15, 15, 900):
        worker.see(objects, seconds, **report)
        # A disowned Machine is a pool of its own, where the same problem goes on.
        assert Fault.objects.filter(problem_id=first.problem_id, closed_at=None).exists()


def test_a_secret_that_a_kubelet_quotes_is_in_no_table(settings):
    settings.WEBHOOK_URL, settings.WEBHOOK_EVENTS = "http://127.0.0.1:1/", ["problem"]
    fleet, join_token = Fleet(), "abcdef.0123456789abcdef"
    leaks = join_token, f"Bearer {SECRET}{SECRET}", f"https://ops:{SECRET}@a.test/", f"a.test/?sig={SECRET}"
    for number, leak in enumerate(leaks):
        sick = fleet.machines(fleet.deployment(f"web-{number}", 2))[0]
        sick["metadata"]["annotations"] = {"example.com/note": SECRET}
        kubelet_says(sick, NOW, f"The registry refused {leak} twice")
    announce_problems(Worker().see(fleet.objects).wait(30).now)
    stored = {
        model.__name__: repr(
            [
                [bytes(e) if isinstance(e, memoryview) else e for e in row]
                for row in model.objects.values_list()
            ]
        )
        for model in apps.get_models()
    }
    assert all("The registry refused" in stored[name] for name in ("Fault", "Delivery"))
    assert [name for name, text in stored.items() if SECRET in text or join_token in text] == []


def test_one_kubelet_message_in_150_pools_is_one_problem():
    fleets = [Fleet(f"shop-{number}", f"team-{number % 5}") for number in range(50)]
    for number, fleet in enumerate(fleets):
        for name in ("web", "batch", "db"):
            machine = fleet.machines(fleet.deployment(f"shop-{number}-{name}", 2))[0]
            node, address = machine["metadata"]["name"], f"10.0.{number}.{len(name)}"
            said = f"Node {node}: {PLEG.format(number + 3)}, on {address}"
            kubelet_says(machine, NOW, said)
    Worker().see([each for fleet in fleets for each in fleet.objects])
    assert (Fault.objects.count(), len({each.problem for each in faults()})) == (150, 1)
