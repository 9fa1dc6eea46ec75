"""Every departure in the recordings of Cluster API's own controllers, against what was done to cause it."""

from collections import Counter
from datetime import timedelta

import pytest
from django.core import serializers

from pools.history.models import HistoryEntry, LastSeen, MachineLife
from tests.support.recordings import PLANTED_SECRETS, RECORDINGS, recorded_lines
from tests.support.replaying import replay

ROLLOUT, SCALE_DOWN, DELETED = "rollout", "scale-down", "deleted"
# By a part of the machine's name; the first that fits holds. Taken from each recording's `did` lines.
TRUTH = {
    "out-of-quota": {"5v9j7": SCALE_DOWN, "shop-pool": SCALE_DOWN, "": ROLLOUT},
    "paused": {"fvnc9": DELETED, "7swpk": SCALE_DOWN, "": ROLLOUT},
    "pool-replace": {"": DELETED},
    "pool-to-zero": {"": SCALE_DOWN},
    "remove-marked": {"": SCALE_DOWN},
    "remove-misses-sibling-marked": {"": SCALE_DOWN},
    "stuck-drain": {"": DELETED},
    "topology-scale": {"": SCALE_DOWN},
    "topology-upgrade": {"store": DELETED, "": ROLLOUT},
    "unhealthy-nodes": {"": "remediation"},
}


def true_reason(recording, machine):
    reasons = TRUTH.get(recording.partition("/")[2], {"": ROLLOUT})
    return next(reason for part, reason in reasons.items() if part in machine)


def who_went(lines):
    """From the raw objects: deleted Machines, and instances that left the pool without Machines."""
    objects = [(line["type"], line["object"]) for line in lines if "object" in line]
    machines = [
        raw["metadata"]["name"] for type, raw in objects if (type, raw["kind"]) == ("DELETED", "Machine")
    ]
    lists = [
        raw["spec"].get("providerIDList", [])
        for _, raw in objects
        if (raw["kind"], raw["metadata"]["name"]) == ("MachinePool", "shop-eks")
    ]
    instances = {each for ids in lists for each in ids}.difference(*lists[-1:])
    return sorted([*machines, *(each.rpartition("/")[2] for each in instances)])


def departures():
    entries = HistoryEntry.objects.filter(kind="gone")
    return sorted(entries.values_list("machine__name", "machine__gone_because"))


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDINGS)
def test_every_departure_is_recorded_once_with_its_true_reason(db, name):
    lines = recorded_lines(name)
    replay(lines)

    assert departures() == [(machine, true_reason(name, machine)) for machine in who_went(lines)]
    stored = serializers.serialize("json", [*MachineLife.objects.all(), *HistoryEntry.objects.all()])
    stored += str(
        [
            each.working and bytes(each.working)
            for model in (MachineLife, LastSeen)
            for each in model.objects.all()
        ]
    )
    assert not [secret for secret in PLANTED_SECRETS if secret in stored]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [each for each in RECORDINGS if each.partition("/")[2] in TRUTH and "1.14" in each]
)
def test_constant_restarts_repeat_nothing_and_give_no_wrong_reason(db, name):
    lines = recorded_lines(name)
    replay(lines, restart_every=timedelta(seconds=9))

    assert [machine for machine, _ in departures()] == who_went(lines)
    assert [each for each in departures() if each[1] not in ("unknown", true_reason(name, each[0]))] == []
    told = list(HistoryEntry.objects.values_list("pool_id", "machine_id", "text", "at"))
    assert [each for each, count in Counter(told).items() if count > 1] == []
