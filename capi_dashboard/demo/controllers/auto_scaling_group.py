"""The Auto Scaling group behind an AWSMachinePool. It drains nothing, and tells its provider nothing."""

import contextlib
from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.cloud import Ending, SimulatedInstance
from capi_dashboard.demo.objects import Object, annotate, annotations, get
from capi_dashboard.demo.world import World


class LaunchTemplate(msgspec.Struct, frozen=True):
    version: int
    settings: str  # a digest of those whose change starts a refresh
    user_data: str
    instance_type: str
    image: str
    kubelet: str

    @property
    def hardware(self) -> cloud.Hardware:
        return cloud.Hardware(self.instance_type, self.image)


class Group(msgspec.Struct):
    template: LaunchTemplate
    desired: int
    zones: list[str]
    settings: str  # a digest of its bounds, subnets and the like
    # An ended instance is kept while the group or the AWSMachinePool lists it.
    instances: list[SimulatedInstance] = []
    listed: list[str] = []
    to_refresh: list[str] = []

    @property
    def running(self) -> list[SimulatedInstance]:
        return [each for each in self.instances if not each.ended_at]

    def terminate(self, world: World, provider_id: str, because: Ending) -> None:
        self.instances = [
            replace(each, ended_at=world.now, ended_because=because)
            if each.provider_id == provider_id and not each.ended_at
            else each
            for each in self.instances
        ]


def find(infra_pool: Object | None) -> Group | None:
    text = annotations(infra_pool).get(keys.GROUP) if infra_pool else None
    if not text:
        return None
    return replace(msgspec.json.decode(text, type=Group), instances=cloud.instances(infra_pool))


def save(infra_pool: Object, group: Group) -> None:
    annotate(infra_pool, keys.GROUP, msgspec.json.encode(replace(group, instances=[])).decode())
    cloud.remember(infra_pool, group.instances)


@contextlib.contextmanager
def edit(world: World, infra_pool: Object) -> Iterator[Group]:
    with world.edit(infra_pool) as holder:
        group = find(holder)
        assert group
        yield group
        save(holder, group)


def run(world: World, infra_pool: Object) -> None:
    pool = world.controller(infra_pool)
    if not (pool and keys.GROUP in annotations(infra_pool)):
        return
    with edit(world, infra_pool) as group:
        _shrink(world, group)
        _refresh(world, group)
        _unlist(world, group, slow=keys.SLOW_GROUP in annotations(pool))
        if cloud.refusal(pool, group.template.hardware) is None:
            _grow(world, group, infra_pool)
        _tell_machines(world, group, infra_pool)
        known = {*group.listed, *get(infra_pool, "spec.providerIDList", ())}
        group.instances = [each for each in group.instances if each.provider_id in known]


def _shrink(world: World, group: Group) -> None:
    """The default policy: the fullest zone, then the oldest launch template, then the oldest instance."""
    while len(running := group.running) > group.desired:
        crowd = Counter(each.zone for each in running)
        victim = min(running, key=lambda each: (-crowd[each.zone], int(each.model), each.launched_at))
        group.terminate(world, victim.provider_id, "scale-in")


def _refresh(world: World, group: Group) -> None:
    """One instance at a time, once the last one's successor is in service."""
    running = {each.provider_id: each for each in group.running}
    group.to_refresh = [each for each in group.to_refresh if each in running]
    if not group.to_refresh or len(running) < group.desired:
        return
    if world.reached(max(each.joined_at for each in running.values())):
        group.terminate(world, group.to_refresh.pop(0), "refresh")


def _unlist(world: World, group: Group, *, slow: bool) -> None:
    seconds = world.pace.terminate + slow * world.pace.sync / 2
    for each in group.instances:
        if each.provider_id in group.listed and each.ended_at and world.reached(each.ended_at, seconds):
            group.listed.remove(each.provider_id)


def _grow(world: World, group: Group, infra_pool: Object) -> None:
    template = group.template
    for _ in range(group.desired - len(group.listed)):
        used = Counter(each.zone for each in group.running)
        zone = min(group.zones or ["zone-a"], key=lambda zone: used[zone])
        launched = cloud.launch(
            world,
            infra_pool,
            "",
            template.hardware,
            kubelet=template.kubelet,
            zone=zone,
            model=str(template.version),
        )
        group.instances.append(launched)
        group.listed.append(launched.provider_id)


def _tell_machines(world: World, group: Group, infra_pool: Object) -> None:
    """Each AWSMachine holds a copy of its instance, from which its Node is simulated."""
    ended = {each.provider_id: each for each in group.instances if each.ended_at}
    for infra in world.owned(infra_pool, "AWSMachine") if ended else ():
        if instance := ended.get(infra["spec"]["providerID"]):
            with world.edit(infra) as edited:
                cloud.remember(edited, [instance])
