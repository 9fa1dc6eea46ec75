"""What previews and outcomes said, against the ledger."""

from dataclasses import dataclass
from math import inf

from tests.simulation.acting.campaigners import pools_of
from tests.simulation.acting.change_checks import ChangeChecks
from tests.simulation.acting.ledger import DASHBOARD, OUTSIDER, release
from tests.simulation.checks.failure import Failure
from tests.simulation.clock import time_of, written

FEWEST_READY, UNNAMED, UNTRUE = "below the preview", "not named", "untrue success"
# The controllers report a fault within this time, so a preview made sooner cannot know of it.
UNREPORTED = 1
BOUNDS_VERBS = ("set-bounds", "restore-bounds")


def broken_promises(stage, deeds, runs):
    """Earliest first."""
    ledger, failures = stage.ledger, []
    for pool in stage.fleet.pools:
        own = [each for each in deeds if each.cluster == pool.cluster and each.pool in ("", pool.name)]
        checks = _PoolChecks(stage, pool, own)
        failures += [*checks.fewest_ready(), *checks.departures(), *checks.successes()]
        failures += checks.of_changes.failures()
    for run in runs:
        own = [each for each in deeds if each.campaign == run.preview["id"]]
        failures += [
            *_beyond_consent(stage.fleet, ledger, run, own, deeds),
            *_ending(stage.fleet, ledger, run),
        ]
    return sorted(failures)


@dataclass
class _Draw:
    """A scale-down may take `count` of the members `among`, or of any if that is None.

    A member that is draining adds to the count, since a cloud does not know that it is leaving.
    """

    at: float
    count: int
    among: set | None


class _PoolChecks:
    def __init__(self, stage, pool, deeds):
        self._ledger, self._pool, self._deeds = stage.ledger, pool, deeds
        self._changes = list(stage.ledger.changes(pool.name))
        self._claimed = set()
        self.of_changes = ChangeChecks(stage, pool, deeds)

    def _at(self, time):
        return self._ledger.at(self._pool.name, time)

    def _failure(self, at, check, text):
        return Failure(at, check, text, (self._pool.name,))

    # Ready machines never fall below a preview's figure, unless a new fault comes.

    def fewest_ready(self):
        """A figure holds until the next action or outside edit. Each later death takes one off it.

        A scale-up is never refused for what went while its preview was open, so that counts as a death does.
        """
        deeds = [each for each in self._deeds if each.verb != "mark" or each.removes]
        for deed, following in zip(deeds, [*deeds[1:], None], strict=False):
            if deed.fewest_ready is None:
                continue
            dead, grows = set(), deed.verb == "scale" and deed.replicas > self._at(deed.confirmed_at).replicas
            for before, after in self._changes:
                if after.at < deed.previewed_at - UNREPORTED:
                    continue
                if (following and after.at > following.confirmed_at) or _resized_from_outside(before, after):
                    break
                dead |= {key for key in before.ready & after.staying if after.members[key].dead}
                if grows and after.at <= deed.confirmed_at:
                    dead |= before.ready - after.ready
                if after.at > deed.confirmed_at and len(after.ready) < deed.fewest_ready - len(dead):
                    text = f"{_title(deed)} said {deed.fewest_ready}, and {len(after.ready)} are ready"
                    yield self._failure(after.at, FEWEST_READY, f"{text} (deaths since: {len(dead)})")
                    break

    # Only the named machines go.

    def departures(self):
        draws, waiting = [], [each for each in self._deeds if each.verb in ("scale", "remove")]
        for before, after in self._changes:
            while waiting and waiting[0].confirmed_at < after.at:
                draws.append(self._draw_of(waiting.pop(0)))
            if after.replicas is None:
                return
            if _resized_from_outside(before, after):
                draws.append(_Draw(after.at, len(after.members) - after.replicas, None))
            for key in sorted(before.staying - after.staying):
                member = after.members.get(key, before.members[key])
                if after.by == OUTSIDER or member.remediated or self._is_named(key, member, after.at):
                    continue
                if draw := next(
                    (d for d in draws if d.count > 0 and (d.among is None or key in d.among)), None
                ):
                    draw.count -= 1
                else:
                    yield self._failure(
                        after.at, UNNAMED, f"{member.name or key} goes, and no preview said so"
                    )
            if len(after.members) <= after.replicas:
                draws.clear()

    def _draw_of(self, deed):
        """Chance or the cloud picks the rest. An instance that has no Machine has no name to give."""
        state, removes = self._at(deed.confirmed_at), self._ledger.keys(deed.removes)
        nameless = {key for key, each in state.members.items() if not each.name}
        count = len(state.members.keys() - removes) - deed.replicas
        return _Draw(deed.confirmed_at, count, self._ledger.keys(deed.may_remove) | nameless)

    def _is_named(self, key, member, time):
        deeds = [each for each in self._deeds if each.confirmed_at < time]
        for deed in deeds:
            if key in self._ledger.keys((*deed.removes, *deed.in_turn)):
                return True
            if self._replaces_all(deed) and self._is_outdated_by(deed, key, member):
                return True
        # An instance can start with the old image between the write and its provider's next look.
        wanted = self._at(time).hardware
        if any(each.replaces for each in deeds) and wanted.image and member.hardware != wanted:
            return True
        version = next((each.version for each in reversed(deeds) if each.version), None)
        return bool(version) and not _runs(member, version)

    def _is_outdated_by(self, deed, key, member):
        """An old MachineSet still replaces a machine that it loses, and that one must go too."""
        old = self._at(deed.confirmed_at).members
        return key in old or member.machine_set in {each.machine_set for each in old.values()} - {""}

    def _replaces_all(self, deed):
        """An Auto Scaling group replaces even the instances that match."""
        in_group = self._pool.kind == "MachinePool" and self._pool.cluster == "training"
        if deed.verb == "change" or (deed.verb != "rollout" and self._at(0).hardware.image):
            return deed.replaces
        return (deed.verb == "rollout" and not deed.in_turn) or (in_group and bool(deed.version))

    # What has succeeded is true.

    def successes(self):
        for deed in sorted((d for d in self._deeds if d.state == "succeeded"), key=lambda d: d.ended_at):
            before, now = self._at(deed.confirmed_at), self._at(deed.ended_at)
            if untruth := next(self._untruths(deed, before, now), None):
                text = f"{_title(deed)} succeeded with “{deed.outcome}”, but {untruth}"
                yield self._failure(deed.ended_at, UNTRUE, text)

    def _untruths(self, deed, before, now):
        yield from self.of_changes.untruths(deed)
        removes = self._ledger.keys(deed.removes)
        if left := removes & now.members.keys():
            yield f"{now.listed(left)} is still there"
        if deed.verb == "replace" or (deed.verb == "mark" and removes):
            yield from self._unreplaced(deed, before, now)
        elif deed.verb == "mark":
            if plain := [
                key for key in now.staying & self._ledger.keys(deed.targets) if not now.members[key].marked
            ]:
                yield f"{now.listed(plain)} has no mark"
        elif deed.verb == "scale":
            yield from self._unscaled(deed, before, now)
        elif deed.verb == "remove":
            asked = [
                each.replicas
                for each in self._ledger.states[self._pool.name]
                if deed.confirmed_at < each.at <= now.at
            ]
            if deed.replicas not in asked:
                yield f"replicas never became {deed.replicas}"
        elif now.replicas is not None and deed.verb not in BOUNDS_VERBS:
            yield from self._unrolled(deed, before, now)

    def _unreplaced(self, deed, before, now):
        """A new machine counts for one action. None is needed if the pool had some to spare."""
        new = [key for key in now.members if key in now.ready - before.ready - self._claimed]
        self._claimed.update(new[: len(deed.removes)])
        if len(new) < len(deed.removes) and len(_serving(before, now)) < deed.replicas:
            yield f"only {len(new)} came, and {len(now.ready)} of {deed.replicas} are ready"

    def _unscaled(self, deed, before, now):
        if now.replicas != deed.replicas:
            yield f"replicas is {now.replicas}"
        if deed.replicas < before.replicas:
            if len(kept := now.staying & before.members.keys()) > deed.replicas:
                yield f"{len(kept)} of its machines are left"
        elif len(_serving(before, now)) < deed.replicas:
            yield f"{len(now.ready)} are ready"

    def _unrolled(self, deed, before, now):
        if deed.version:
            old = [key for key in now.staying if not _runs(now.members[key], deed.version)]
        elif deed.verb == "rollout":
            old = now.staying & before.members.keys()
        elif deed.replaces and (before.hardware != now.hardware or deed.pool or "class" in deed.params):
            old = []
        else:
            return
        if old:
            yield f"{now.listed(old)} is as it was"
        # A Node that has just died is a new fault, and no failure of the rollout.
        up = now.ready | (now.staying & self._at(deed.ended_at - UNREPORTED).ready)
        if len(up) < now.replicas:
            yield f"{len(up)} of {now.replicas} are ready"


def _resized_from_outside(before, after):
    return after.by == OUTSIDER and after.replicas != before.replicas


def _serving(before, now):
    """An action answers for its new machines, and not for those that had joined before it."""
    return now.ready | {key for key in now.staying & before.members.keys() if before.members[key].joined}


def _runs(member, version):
    """A version without a patch number is that of a managed service, which picks its own."""
    has, wanted = release(member.kubelet), release(version)
    return has[: len(wanted)] == wanted[: len(has)]


def _title(deed):
    return f"The {deed.verb} of {deed.pool or deed.cluster} at {written(deed.confirmed_at)}"


# Campaigns.


def _beyond_consent(fleet, ledger, run, own, deeds):
    """It acts only on what its preview listed, and not while it is paused or after a step's skip."""
    listed = {each["name"] for each in run.preview["steps"]}
    for deed in own:
        pools = tuple(each.name for each in fleet.pools if each.cluster == deed.cluster)
        skipped_at = run.skipped.get(run.actions.get(deed.id), inf)
        unchosen = set(deed.removes) - set(run.change.get("replace", deed.removes))
        if (deed.pool or deed.cluster) not in listed or unchosen:
            yield Failure(
                deed.confirmed_at, UNNAMED, f"{_title(deed)} was not in its campaign's preview", pools
            )
        for time in (deed.confirmed_at, *_deletions_by_worker(ledger, deed, deeds)):
            if time in run.stopped or time > skipped_at:
                yield Failure(time, UNNAMED, f"{_title(deed)} goes on, though a person stopped it", pools)


def _deletions_by_worker(ledger, deed, deeds):
    others = [each for each in deeds if each.confirmed_at > deed.confirmed_at]
    own = ledger.keys(deed.in_turn) - ledger.keys(
        name for each in others for name in (*each.removes, *each.in_turn)
    )
    changes = ledger.changes(deed.pool) if own else ()
    return [
        after.at
        for before, after in changes
        if after.by == DASHBOARD and own & before.staying - after.staying
    ]


def _ending(fleet, ledger, run):
    """When it succeeds, each step that it counts as done is still true."""
    if run.shown["state"] != "succeeded":
        return
    ended_at = time_of(run.shown["finished_at"])
    for step in run.shown["steps"]:
        if step["state"] != "succeeded" and run.shown["code"]:
            continue
        for pool in pools_of(fleet, step):
            before, now = ledger.at(pool.name, run.previewed_at), ledger.at(pool.name, ended_at)
            if "versions" in run.change:
                wanted = release(step["params"]["version"])
                old = [key for key in now.staying if _is_older(now.members[key], wanted)]
            elif "set" in run.change:
                old = [
                    key
                    for key in now.staying
                    if now.members[key].hardware.image in run.change["set"]["image"]
                ]
            elif "bounds" in run.change:
                old = []  # They may have returned since. Each step's own action is checked.
            elif "replace" in run.change:
                old = now.staying & ledger.keys(step["machines"])
            else:
                old = now.staying & before.members.keys()
            if old and now.replicas is not None:
                text = f"A campaign succeeded, step {step['number']} too, but {now.listed(old)} is as it was"
                yield Failure(ended_at, UNTRUE, text, (pool.name,))


def _is_older(member, wanted):
    has = release(member.kubelet)
    return has[: len(wanted)] < wanted[: len(has)]
