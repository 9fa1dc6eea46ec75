"""What changes of images, instance types and bounds promise, against the ledger."""

from math import inf

from capi_dashboard.demo import classes, cloud
from capi_dashboard.demo.objects import get
from tests.simulation.acting.ledger import DASHBOARD, OUTSIDER
from tests.simulation.checks.failure import Failure
from tests.simulation.clock import MINUTE, time_of, written

BYSTANDER, BAD_COPY, BAD_RETURN = "another pool changed", "wrong copy", "wrong return"
# A few of the simulated worker's idle passes, for a return whose write is lost or crashes.
RETURNS_WITHIN = 15 * MINUTE
RECIPE_VERBS = ("change", "upgrade", "rollback", "rollout")


def _asked_of(pool, params):
    """The image and the instance type that these parameters give the pool."""
    variable = classes.CONTROL_PLANE_IMAGE if pool.control_plane else classes.WORKER_IMAGE
    asked = {"image": params.get("variables", {}).get(variable)} | params
    return {fact: asked[fact] for fact in cloud.Hardware._fields if asked.get(fact)}


def _lacking(state, values):
    """The members that do not run all of these."""
    return [
        key
        for key in state.staying
        if any(getattr(state.members[key].hardware, fact) != value for fact, value in values.items())
    ]


class ChangeChecks:
    def __init__(self, stage, pool, deeds):
        self._stage, self._ledger, self._pool, self._deeds = stage, stage.ledger, pool, deeds
        self._changes = list(stage.ledger.changes(pool.name))

    def failures(self):
        for check, found in [
            (BYSTANDER, self._unasked_writes()),
            (BAD_COPY, self._bad_copies()),
            (BAD_RETURN, self._bad_returns()),
        ]:
            yield from (Failure(at, check, text, (self._pool.name,)) for at, text in found)

    def _at(self, time):
        return self._ledger.at(self._pool.name, time)

    # What has succeeded is true.

    def untruths(self, deed):
        before, now = self._at(deed.confirmed_at), self._at(deed.ended_at)
        if deed.verb == "set-bounds" and now.bounds != (deed.params["min"], deed.params["max"]):
            yield f"its bounds are {now.bounds}"
        if deed.verb not in ("change", "upgrade", "rollback") or now.replicas is None:
            return
        present = now.hardware._asdict()
        # An override shields a pool from its Cluster's variable.
        asked = _asked_of(self._pool, deed.params) if deed.pool else {}
        if deed.verb == "rollback" and (earlier := self._before_last_change(deed)):
            asked = earlier._asdict()
        if not asked.items() <= present.items():
            yield f"the pool asks for {now.hardware}, and not for {asked}"
        # A later action answers for what it changes.
        own = self._at(deed.written_at).hardware._asdict().items() - before.hardware._asdict().items()
        wanted = {fact: present[fact] for fact, _ in own}
        # A scale set does not roll for a new size, and the outcome must say so.
        if self._pool.name == "shop-api" and "image" not in wanted:
            wanted = {} if "Only new machines" in deed.outcome else wanted
        if old := _lacking(now, wanted):
            yield f"{now.listed(old)} runs {now.members[old[0]].hardware}"
        kept = now.staying & before.members.keys()
        if kept and "class" in deed.params and self._pool.kind != "MachinePool":
            yield f"{now.listed(kept)} is as it was"

    def _before_last_change(self, rollback):
        """Where a rollback must lead, if it follows the change of a pool whose machines were all alike."""
        earlier = [
            each
            for each in self._deeds
            if each is not rollback and each.confirmed_at < rollback.ended_at and each.verb in RECIPE_VERBS
        ]
        if not earlier or earlier[-1].verb != "change" or earlier[-1].confirmed_at > rollback.confirmed_at:
            return None
        if any(each.state != "succeeded" for each in earlier[:-1]):
            return None
        before = self._at(earlier[-1].confirmed_at)
        alike = not _lacking(before, before.hardware._asdict()) and earlier[-1].replaces
        return (
            before.hardware if alike and before.hardware != self._at(rollback.confirmed_at).hardware else None
        )

    # No other pool changes, though it shares the template.

    def _unasked_writes(self):
        for before, after in self._changes:
            if after.by != DASHBOARD:
                continue
            verbs = {each.verb for each in self._deeds if each.is_open(after.at)}
            remade = (before.hardware, before.template) != (after.hardware, after.template)
            if remade and not verbs & set(RECIPE_VERBS):
                yield after.at, f"{self._pool.name} gets {after.hardware}, and nobody asked for that"
            if before.bounds != after.bounds and not verbs & {"set-bounds", "restore-bounds"}:
                yield after.at, f"{self._pool.name} gets the bounds {after.bounds}, and nobody asked for them"

    # A copy is exact, and is made once.

    def _bad_copies(self):
        made = []
        for at, copy in self._ledger.copies:
            copy_name = get(copy, "metadata.name")
            deed = next(
                (each for each in self._deeds if copy_name in each.creates and each.is_open(at)), None
            )
            if not deed:
                continue
            original = self._ledger.templates[self._at(at).template]
            values = _asked_of(self._pool, deed.params).items() - self._at(at).hardware._asdict().items()
            old, new = _leaves(original["spec"]), _leaves(copy["spec"])
            differing = {path: new.get(path) for path in old | new if old.get(path) != new.get(path)}
            if sorted(differing.values(), key=str) != sorted(value for _, value in values):
                yield at, f"{copy_name} differs from its original in {differing}"
            if (original, copy["spec"]) in made:
                yield at, f"{copy_name} is a second copy for the same change"
            made.append((original, copy["spec"]))

    # Bounds return at their time, and never over a newer edit.

    def _bad_returns(self):
        edits = [
            (d.written_at, d)
            for d in self._deeds
            if d.verb in ("set-bounds", "restore-bounds") and d.written_at
        ]
        edits += [(b.at, None) for a, b in self._changes if b.by == OUTSIDER and a.bounds != b.bounds]
        until = original = None
        for at, deed in [*sorted(edits, key=lambda each: each[0]), (inf, None)]:
            if (
                until
                and at > (deadline := self._deadline(until))
                and self._could_return(original, until, deadline)
            ):
                yield deadline, f"The bounds {original} were due back at {written(until)}"
            if deed and deed.verb == "restore-bounds":
                if not until or at < until:
                    yield at, f"The bounds return {'early' if until else 'over a newer edit'}"
                elif self._at(at).bounds != original:
                    yield at, f"The bounds return to {self._at(at).bounds}, and not to {original}"
            if deed and "until" in deed.params:
                original = original if until else self._at(deed.confirmed_at).bounds
                until = time_of(deed.params["until"]) if self._at(at).bounds != original else None
            else:
                until = None

    def _deadline(self, until):
        """An outage puts it off."""
        truth = self._stage.truth
        for start, end in truth.no_worker | truth.stale:
            if start < until + RETURNS_WITHIN:
                until = max(until, end)
        return until + RETURNS_WITHIN

    def _could_return(self, original, until, deadline):
        """A cloud's group refuses bounds that its size is outside of."""
        states = [self._at(until), *(after for _, after in self._changes if until < after.at < deadline)]
        least, most = original if original and self._pool.kind == "MachinePool" else (0, inf)
        return all(each.replicas is not None and least <= each.replicas <= most for each in states)


def _leaves(value, path=""):
    if not (value and isinstance(value, dict)):
        return {path: value}
    return {
        key: leaf for step, child in value.items() for key, leaf in _leaves(child, f"{path}/{step}").items()
    }
