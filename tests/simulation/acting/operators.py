"""People who preview and confirm actions. They accept every warning, and often try again."""

from capi_dashboard.demo import keys
from capi_dashboard.demo.objects import annotate, annotations, deleting, get, name
from tests.simulation.acting.product import Operator
from tests.simulation.dashboard import MANAGEMENT
from tests.simulation.incidents import BRIEF, LONG, MEDIUM, SHORT, Incidents, some_time

PATCHES, NEXT_MINOR = ("v1.33.6", "v1.33.7"), "v1.34.1"


class Faults(Incidents):
    """They fall mostly on the pool that people are acting on."""

    def aim_at(self, pool):
        self._last_pool = pool

    def blocked_drain(self):
        pool = self._pool()
        for machine in self._living(pool)[:1]:
            self._set_budget(pool, machine, "shop/orders-0/orders")
            self._after(self._time(MEDIUM, LONG), self._set_budget, pool, machine, None)

    def no_quota(self, pool):
        """Unlike `quota_error`, it leaves the pool's size alone, so the next action is what meets it."""
        self._set_quota(pool, "No vCPUs are left")
        self._after(self._time(MEDIUM, LONG, LONG), self._restore_quota, pool)

    def shrink(self, pool):
        self._scale(pool, -1)

    def _set_quota(self, pool, error):
        if (found := self._fleet.find(pool)) and keys.OUT_OF_QUOTA not in annotations(found):
            self._annotate(
                pool, found, keys.OUT_OF_QUOTA, error, f"The cloud refuses {pool.name} new instances"
            )

    def _set_budget(self, pool, machine, budget):
        if found := self._fleet.world(pool).find("Machine", machine):
            self._stage.tell(f"A budget {'holds' if budget else 'frees'} the drain of {machine}", pool)
            with self._stage.world_to_change(pool).edit(found) as edited:
                annotate(edited, keys.BLOCKED_DRAIN, budget)

    def _scale(self, pool, step):
        """A topology would undo it at once."""
        if not in_topology(self._fleet, pool):
            super()._scale(pool, step)


def in_topology(fleet, pool):
    return bool(get(fleet.world(pool).find("Cluster", pool.cluster), "spec.topology"))


class Operators:
    def __init__(self, stage, faults):
        self._stage, self._chance, self._fleet, self._faults = stage, stage.chance, stage.fleet, faults
        self._after = stage.clock.after
        self.people = [Operator("dana"), Operator("omar")]

    # One action each.

    def scale(self, pool, step=None):
        replicas = get(self._fleet.find(pool), "spec.replicas", 1)
        step = step or self._chance.choice((-2, 2) if pool.control_plane else (-2, -1, -1, 1, 2))
        self.act("scale", pool, replicas=min(max(replicas + step, 0), 6))

    def remove(self, pool):
        self._act_on_machines("remove", pool)

    def replace(self, pool):
        self._act_on_machines("replace", pool)

    def mark(self, pool):
        self._act_on_machines("mark", pool)

    def rollout(self, pool):
        by_worker = pool.kind == "MachinePool" and self._chance.random() < 0.3
        self.act("rollout", pool, **({"max_unavailable": 2} if by_worker else {}))

    def upgrade(self, pool):
        self.act("upgrade", pool, version=self.version_for(pool))

    def rollback(self, pool):
        self.act("rollback", pool)

    # Acts that are known to meet badly.

    def two_at_once(self, pool):
        """Both previews are made before either is confirmed."""
        for act in self._chance.choices(
            (self.replace, self.remove, self.scale, self.rollout), (4, 2, 2, 1), k=2
        ):
            act(pool)

    def mark_and_shrink(self, pool):
        self.mark(pool)
        self._later(self.scale, pool, -2 if pool.control_plane else -1)

    def replace_without_quota(self, pool):
        self._faults.no_quota(pool)
        self.replace(pool)
        if pool.control_plane or self._chance.random() < 0.3:
            self._later(self.replace, pool)
        elif self._chance.random() < 0.5:
            self._later(self._faults.shrink, pool)
        else:
            self._later(self.scale, pool, -1)

    def upgrade_and_regret(self, pool):
        if self._chance.random() < 0.6:
            self._faults.no_quota(pool)
        delay = 0
        for act in (self.upgrade, *self._chance.choices((self.upgrade, self.rollback, self.rollback), k=2)):
            self._after(delay, act, pool)
            delay += some_time(self._chance, SHORT, MEDIUM, MEDIUM)

    # Previewing and confirming.

    def act(self, verb, pool, machines=(), tries=2, delay=None, whole_cluster=False, **params):
        """Previews now, and confirms after the delay."""
        person, target = self._chance.choice(self.people), {"kind": pool.kind, "name": pool.name}
        if machines:
            target = {"kind": "machine", "names": machines}
        elif whole_cluster or (verb == "upgrade" and in_topology(self._fleet, pool)):
            target = {"kind": "cluster", "name": pool.cluster}
        target |= {"management": MANAGEMENT, "namespace": pool.namespace}
        self._stage.save()
        preview = person.post("actions", action=verb, target=target, params=params)
        asked = " ".join([verb, *(machines or [target["name"]]), *map(str, params.values())])
        if not preview.get("allowed"):
            blocks = [each["code"] for each in preview.get("guards", ()) if each["level"] == "block"]
            self._stage.tell(f"{person.name} cannot {asked}: {', '.join(blocks) or _error(preview)}", pool)
            return

        def confirm():
            warnings = [each["code"] for each in preview["guards"]]
            reply = person.confirm("actions", preview, warnings)
            self._stage.tell(
                f"{person.name} confirms {asked}: {_error(reply) or 'accepted'} {warnings}", pool
            )
            self._stage.expect_work()
            if tries > 1 and self._chance.random() < (0.8 if "error" in reply else 0.15):
                self._later(
                    lambda: self.act(verb, pool, machines, tries - 1, whole_cluster=whole_cluster, **params)
                )

        self._stage.tell(f"{person.name} previews {asked}", pool)
        if delay is None:
            delay = self._chance.choice((0, some_time(self._chance, BRIEF, BRIEF, SHORT)))
        self._after(delay, confirm)

    def _act_on_machines(self, verb, pool):
        if names := [name(each) for each in self._fleet.machines(pool) if not deleting(each)]:
            count = 1 if pool.control_plane else min(self._chance.choice((1, 1, 2)), len(names))
            self.act(verb, pool, self._chance.sample(names, count))

    def version_for(self, pool):
        """A worker may not pass its control plane, so it mostly moves among the patches below."""
        if pool.control_plane or in_topology(self._fleet, pool):
            version = self._chance.choice((*PATCHES, NEXT_MINOR))
        else:
            version = self._chance.choice(("v1.33.3", "v1.33.4", "v1.33.5", *PATCHES, NEXT_MINOR))
        return version + "+rke2r1" * (pool.cluster == "edge")

    def _later(self, act, *arguments):
        self._after(some_time(self._chance, BRIEF, SHORT, SHORT, MEDIUM), act, *arguments)


def _error(reply):
    return get(reply, "error.message", "")
