"""Fleets with something wrong in them."""

from pools.history.problems.models import Occurrence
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


def occurrences():
    return list(Occurrence.objects.order_by("noticed_at"))
