"""What happens to AWS pools. Most of it is routine, and must alarm nobody."""

from capi_dashboard.demo import keys
from capi_dashboard.demo.controllers import join_token
from capi_dashboard.demo.objects import annotate, annotations, get, name, put
from tests.simulation.incidents import BRIEF, LONG, MEDIUM, SHORT, some_time
from tests.simulation.truth import is_whole

TYPE = "spec.awsLaunchTemplate.instanceType"


class AwsIncidents:
    def __init__(self, stage, chance):
        self._stage, self._chance, self._fleet = stage, chance, stage.fleet
        self._after = stage.clock.after
        self._edits = 0

    # Routine.

    def refresh(self):
        """Sometimes it is undone midway, which starts another."""
        pool = self._pool()
        path = self._chance.choice((TYPE, "spec.additionalTags.rolled"))
        before = get(self._fleet.infra_pool(pool), path)
        self.edit(pool, "AWSMachinePool", path, f"m{self._number()}i.large")
        if self._chance.random() < 0.3:
            self._after(self._time(SHORT, MEDIUM), self.edit, pool, "AWSMachinePool", path, before)

    def new_image(self):
        pool = self._pool()
        self.annotate(pool, keys.NEW_IMAGE, str(self._number()), f"A new image is published for {pool.name}")

    def scale(self):
        self._scale(self._pool())

    def replacement(self):
        pool = self._chance.choice([each for each in self._fleet.aws_pools if self._fleet.machines(each)])
        if is_whole(self._fleet, pool):
            self._set_pace(pool, slow=self._chance.random() < 0.6)
            self.replace(pool)

    def idle_edit(self):
        """One that replaces nothing."""
        pool, number = self._pool(), self._number()
        if self._chance.random() < 0.5:
            self.edit(pool, "AWSMachinePool", "spec.awsLaunchTemplate.rootVolume.size", 100 + number)
        else:
            self.edit(pool, "KubeadmConfig", "spec.preKubeadmCommands", [f"echo {number}"])

    def _rotate_token(self, pool):
        self._stage.tell(f"The join token of {pool.name} rotates", pool)
        world = self._stage.world_to_change(pool)
        join_token.rotate(world, world.find("KubeadmConfig", pool.name))

    # Faults. The provider meets one only at its next sync, and is over it only at its next retry.

    def denial(self):
        pools = self._chance.sample(self._fleet.aws_pools, self._chance.randint(1, 2))
        self._fault(pools, keys.ACCESS_DENIED, "denies the provider")
        if self._chance.random() < 0.5:
            self._after(self._time(BRIEF, SHORT), self._scale, pools[0])

    def refusal(self):
        pool = self._pool()
        self._fault([pool], keys.REFUSED_UPDATE, "refuses updates")
        self._scale(pool)

    def _fault(self, pools, key, what):
        lasts = self._time(SHORT, MEDIUM, LONG)
        for pool in pools:
            if key not in annotations(self._fleet.find(pool)):
                self.annotate(pool, key, "", f"AWS {what} for {pool.name}")
                self._after(lasts, self.annotate, pool, key, None, f"AWS no longer {what} for {pool.name}")

    def _scale(self, pool):
        replicas = self._fleet.find(pool)["spec"]["replicas"]
        self.edit(pool, "MachinePool", "spec.replicas", self._chance.choice(sorted({2, 3, 4} - {replicas})))

    def _set_pace(self, pool, slow):
        if slow != (keys.SLOW_GROUP in annotations(self._fleet.find(pool))):
            sentence = f"The group of {pool.name} is {'slow' if slow else 'prompt'}"
            self.annotate(pool, keys.SLOW_GROUP, "" if slow else None, sentence)

    def replace(self, pool):
        machine = self._chance.choice(self._fleet.machines(pool))
        self._stage.tell(f"Someone deletes {name(machine)}", pool)
        self._stage.world_to_change(pool).delete(machine)

    def edit(self, pool, kind, path, value):
        self._stage.tell(f"{kind} {pool.name}: {path} is set to {value}", pool)
        world = self._stage.world_to_change(pool)
        with world.edit(world.find(kind, pool.name)) as edited:
            put(edited, path, value)

    def annotate(self, pool, key, value, sentence):
        self._stage.tell(sentence, pool)
        with self._stage.world_to_change(pool).edit(self._fleet.find(pool)) as edited:
            annotate(edited, key, value)

    # Choices.

    def _pool(self):
        """A real join token rotates every few minutes, and each time makes a launch template version."""
        pool = self._chance.choice(self._fleet.aws_pools)
        self._set_pace(pool, slow=self._chance.random() < 0.3)
        if self._chance.random() < 0.3:
            self._after(self._time(BRIEF, SHORT, MEDIUM), self._rotate_token, pool)
        return pool

    def _time(self, *ranges):
        return some_time(self._chance, *ranges)

    def _number(self):
        self._edits += 1
        return 6 + self._edits
