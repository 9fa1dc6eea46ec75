"""Each instance that an Auto Scaling group ended departs once, and for its true reason."""

from collections import defaultdict

from tests.simulation.checks.failure import Failure
from tests.simulation.clock import MINUTE, time_of

REASONS = {"refresh": "rollout", "scale-in": "scale-down", "deleted": "deleted"}
# The provider has reported an instance's end within this long of its cause.
REPORTED_WITHIN = 15 * MINUTE


def check(expected, departures):
    recorded = defaultdict(list)
    for life in departures:
        recorded[life.provider_id].append(life)
    for pool, instances in expected.truth.instances.items():
        for instance in instances.values():
            lives, at = recorded[instance.provider_id], time_of(instance.ended_at or instance.launched_at)
            for text in _faults(expected, pool, instance, lives, at):
                who = "/".join(life.name for life in lives) or instance.provider_id
                seen = max([at, *(time_of(life.gone_at) for life in lives)])
                yield Failure(seen, "departure", f"{who} {text}", (pool,))


def _faults(expected, pool, instance, lives, at):
    if pool in expected.truth.deleted_pools:
        return
    if len(lives) > bool(instance.ended_at):
        yield f"departs {len(lives)} times, and its instance ended {int(bool(instance.ended_at))} times"
    elif lives:
        allowed = _reasons(expected, pool, instance, at, time_of(lives[0].gone_at))
        if lives[0].gone_because not in allowed:
            yield f"went for {lives[0].gone_because}, and its instance ended by {instance.ended_because}"
    elif instance.ended_at and expected.truth.reported[instance.provider_id] - expected.blind.widened(MINUTE):
        yield f"never departs, and its instance ended by {instance.ended_because}"


def _reasons(expected, pool, instance, at, seen):
    """Nothing shows which of two causes took which instance, or what happened out of sight."""
    if instance.provider_id in expected.looks_lost:
        return {"rollout", "instance-lost", "deleted", "unknown"}
    truth, since = expected.truth, at - REPORTED_WITHIN
    causes = {
        REASONS[each.ended_because]
        for each in truth.instances[pool].values()
        if each.ended_at and since <= time_of(each.ended_at) <= seen
    }
    unclear = len(causes) > 1 or (expected.blind | truth.troubled[pool]).between(since, seen + 1)
    own = {REASONS[instance.ended_because]}
    by_the_cloud = causes - {"deleted"} if instance.ended_because != "deleted" else set()
    return own | by_the_cloud | ({"unknown"} if unclear else set())
