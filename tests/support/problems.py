"""Fleets with something wrong in them."""

from datetime import timedelta

from pools.access.principal import Principal
from pools.access.roles import Role, ScopedRole
from pools.fleet.view import FleetView
from pools.history.problems.acknowledging import acknowledge
from pools.history.problems.models import Fault
from pools.history.problems.queries import ClosedProblems, open_problems
from pools.web.api.problems import ProblemOut
from tests.support.objects import Fleet, set_condition
from tests.support.rolling import stamp

PLEG = "PLEG is not healthy: pleg was last seen active {}m5s ago"


def kubelet_says(machine, now, message=""):
    for type in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(machine, type, "False", "NodeNotReady", message or PLEG.format(3), since=stamp(now))


def revive(machine, now):
    for type in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(machine, type, "True", since=stamp(now))


def sick_fleet(now, cluster="shop", namespace="default", pools=2, control_plane=False):
    """The first machine of every pool has the same complaint, with its own numbers."""
    fleet = Fleet(cluster, namespace)
    sick = [fleet.deployment(f"{cluster}-{number}", 2) for number in range(pools)]
    sick += [fleet.control_plane(f"{cluster}-plane")] if control_plane else []
    for number, pool in enumerate(sick):
        kubelet_says(fleet.machines(pool)[0], now, PLEG.format(number + 3))
    return fleet


def on_call_view(now):
    person = Principal(id="1", name="on-call", source="local", scoped_roles=(ScopedRole(Role.ON_CALL),))
    return FleetView(person, now=now)


def shown(now, at=None):
    """The open problems, as the API gives them."""
    return [ProblemOut.of(each) for each in open_problems(on_call_view(now), at)]


def shown_closed(now, at=None):
    return [ProblemOut.of(each) for each in ClosedProblems(on_call_view(now), until=at)[0:1000]]


def acknowledge_all(now, note="Known", hours=0):
    for each in shown(now):
        acknowledge(on_call_view(now), each.id, note, now + timedelta(hours=hours) if hours else None)


def faults():
    return list(Fault.objects.order_by("noticed_at"))
