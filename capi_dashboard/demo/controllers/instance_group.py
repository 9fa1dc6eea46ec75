"""The instances behind an infrastructure pool, with or without a Machine for each."""

from collections import Counter
from typing import NamedTuple

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import NEW_STYLE, OLD_STYLE, Conditions
from capi_dashboard.demo.controllers import infra_machine
from capi_dashboard.demo.manifests import label_value
from capi_dashboard.demo.objects import Object, adopt, annotate, annotations, deleting, get, name, new, put
from capi_dashboard.demo.world import World

SLOW_BOOT_SECONDS = 45


class GroupMember(NamedTuple):
    instance: cloud.SimulatedInstance
    infra: Object | None
    machine: Object | None

    @property
    def leaving(self) -> bool:
        return any(obj and deleting(obj) for obj in (self.infra, self.machine))


def members(world: World, infra_pool: Object) -> list[GroupMember]:
    kind = get(infra_pool, "status.infrastructureMachineKind")
    if not kind:
        listed = set(get(infra_pool, "spec.providerIDList", ()))
        return [
            GroupMember(each, None, None)
            for each in cloud.instances(infra_pool)
            if each.provider_id in listed
        ]
    return [
        GroupMember(instance, infra, world.controller(infra))
        for infra in world.owned(infra_pool, kind)
        for instance in cloud.instances(infra)
    ]


class InstanceGroup:
    """`settings` are whatever makes instances outdated by changing. New ones are `made_of` that."""

    def __init__(
        self, world: World, infra_pool: Object, pool: Object, settings: object, made_of: cloud.Hardware
    ) -> None:
        self.world = world
        self.infra_pool = infra_pool
        self.pool = pool
        self.made_of = made_of
        self.model = cloud.digest(settings)
        self.managed_elsewhere = annotations(pool).get(keys.MANAGED_BY, "false") != "false"
        self.error = ""
        self.size = self._size()
        self.members = members(world, infra_pool)
        if len(self.members) > self.size:
            world.refresh("Machine")  # A mark made before the decrement must be seen.
            self.members = members(world, infra_pool)

    def outdated(self, member: GroupMember) -> bool:
        return member.instance.model != self.model

    def joined(self, member: GroupMember) -> bool:
        return self.world.reached(member.instance.joined_at)

    def surplus(self) -> int:
        """How many instances can go. An outdated one waits for its replacement to join."""
        staying = [member for member in self.members if not member.leaving]
        rolling = any(map(self.outdated, staying))
        return max((sum(map(self.joined, staying)) if rolling else len(staying)) - self.size, 0)

    def grow(self, zones: list[str], *, surge: int = 1, extra: int = 0, kubelet: str = "") -> bool:
        """Launches what is missing, and `extra` instances beyond the size. False if the cloud refused."""
        current = [member.instance for member in self.members if not self.outdated(member)]
        rolling = len(current) < len(self.members)
        # A pinned image keeps its kubelet, whatever version the pool asks for.
        kubelet = current[0].kubelet if current else kubelet or get(self.pool, "spec.template.spec.version")
        missing = min(self.size + surge - len(self.members), self.size + extra - len(current))
        if missing > 0 and (refusal := cloud.refusal(self.pool, self.made_of)) is not None:
            self.error = refusal
            return False
        slow = keys.SLOW_ROLLOUT in annotations(self.pool)
        for _ in range(missing):
            used = Counter(member.instance.zone for member in self.members if not self.outdated(member))
            unhurried = slow and len(self.members) >= self.size and all(map(self.joined, self.members))
            instance = cloud.launch(
                self.world,
                self.infra_pool,
                self._next_name(),
                self.made_of,
                kubelet=kubelet,
                zone=min(zones or ["zone-a"], key=lambda zone: used[zone]),
                model=self.model,
                boot=SLOW_BOOT_SECONDS if unhurried else None,
            )
            self.members.append(GroupMember(instance, self._register(instance), None))
        if slow and not rolling:
            with self.world.edit(self.pool) as pool:
                annotate(pool, keys.SLOW_ROLLOUT, None)
        return True

    def drain_and_terminate(self, member: GroupMember) -> None:
        if member.machine:
            self.world.delete(member.machine)

    def publish(self, replicas: int) -> None:
        if not get(self.infra_pool, "status.infrastructureMachineKind"):
            cloud.remember(self.infra_pool, [member.instance for member in self.members])
        provider_ids = sorted(member.instance.provider_id for member in self.members)
        put(self.infra_pool, "spec.providerIDList", provider_ids or None)
        put(self.infra_pool, "status.replicas", replicas)
        put(self.infra_pool, "status.ready", True)
        error = self.error
        path = OLD_STYLE if self.infra_pool["kind"] == "DockerMachinePool" else NEW_STYLE
        Conditions(self.infra_pool, self.world.now, path).old("Ready", not error, "Failed", error, "Error")

    def _size(self) -> int:
        size = int(get(self.pool, "spec.replicas", 1))
        present = int(annotations(self.infra_pool).get(keys.CLOUD_SIZE, size))
        if self.managed_elsewhere:
            with self.world.edit(self.pool) as pool:
                pool["spec"]["replicas"] = size = present
        # The provider sends EKS the size with the bounds, and EKS refuses a size that is outside them.
        scaling = get(self.infra_pool, "spec.scaling")
        least, most = get(scaling, "minSize", size), get(scaling, "maxSize", size)
        if not least <= size <= most:
            cause = (
                f"Minimum capacity {least} can't be greater than desired size {size}"
                if size < least
                else f"Desired capacity {size} can't be greater than max size {most}"
            )
            self.error, size = (
                f"failed to update nodegroup config: InvalidParameterException: {cause}",
                present,
            )
        annotate(self.infra_pool, keys.CLOUD_SIZE, str(size) if self.managed_elsewhere or scaling else None)
        return size

    def _next_name(self) -> str:
        if self.infra_pool["kind"] != "AzureMachinePool":
            return f"{name(self.pool)}-{self.world.suffix(6)}"
        # A scale set numbers its instances, and never uses a number twice.
        number = int(annotations(self.infra_pool).get(keys.LAUNCHED, 0))
        annotate(self.infra_pool, keys.LAUNCHED, str(number + 1))
        return f"{name(self.pool)}-{number}"

    def _register(self, instance: cloud.SimulatedInstance) -> Object | None:
        kind = get(self.infra_pool, "status.infrastructureMachineKind")
        if not kind:
            return None
        labels = {
            keys.CLUSTER_NAME: self.pool["spec"]["clusterName"],
            keys.POOL_NAME: label_value(name(self.pool)),
        }
        spec = {"providerID": instance.provider_id}
        infra = new(kind, instance.name, spec, labels=labels, finalizers=[infra_machine.FINALIZER])
        if kind == "DockerMachine" and instance.image:
            infra["spec"]["customImage"] = instance.image
        if kind == "AzureMachinePoolMachine":
            infra["spec"]["instanceID"] = instance.provider_id.rpartition("/")[2]
            infra["status"] = {"latestModelApplied": True}
        adopt(infra, self.infra_pool, controller=False)
        cloud.remember(infra, [instance])
        return self.world.create(infra)
