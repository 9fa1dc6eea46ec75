"""AWSMachinePools. The provider looks at its group only after an edit, or every few minutes."""

import uuid
from datetime import datetime, timedelta

import msgspec

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import NEW_STYLE, Conditions
from capi_dashboard.demo.controllers import auto_scaling_group, infra_machine, join_token
from capi_dashboard.demo.controllers.auto_scaling_group import Group, LaunchTemplate
from capi_dashboard.demo.manifests import label_value
from capi_dashboard.demo.objects import Object, adopt, annotate, annotations, get, name, new, put
from capi_dashboard.demo.world import World

# An edit of any other field of the launch template, such as rootVolume, goes unnoticed.
COMPARED = (
    "iamInstanceProfile instanceType instanceMetadataOptions enclaveOptions spotMarketOptions "
    "capacityReservationId privateDnsName sshKeyName additionalSecurityGroups"
)
GROUP_SETTINGS = "minSize maxSize subnets availabilityZones capacityRebalance mixedInstancesPolicy"
DENIED = "AccessDenied: User: capa is not authorized to perform: autoscaling:DescribeAutoScalingGroups"


class Syncs(msgspec.Struct, omit_defaults=True):
    """Stands in for the provider's work queue. A sync that would change nothing is left out."""

    last: datetime
    edits: str = ""  # a digest of the objects as they were then
    facts: str = ""  # and of AWS
    due: datetime | None = None
    failing_since: datetime | None = None
    error: str = ""  # the key of the fault that the last one met


def syncs_of(infra_pool: Object) -> Syncs | None:
    text = annotations(infra_pool).get(keys.SYNCS)
    return msgspec.json.decode(text, type=Syncs) if text else None


def reconcile(world: World, infra_pool: Object) -> None:
    pool = world.controller(infra_pool)
    if not pool:
        return
    provider, syncs = _Provider(world, infra_pool, pool), syncs_of(infra_pool) or Syncs(world.now)
    if not syncs.due and syncs.facts != provider.facts():
        syncs.due = world.next_tick(
            syncs.last, world.pace.sync if provider.has_machines else world.pace.resync
        )
    if syncs.edits != provider.edits() or (syncs.due and world.reached(syncs.due)):
        wait = provider.sync()
        since = (syncs.failing_since or world.now) if provider.error else None
        if since:  # Each retry waits twice as long as the last.
            wait = min(max((world.now - since).total_seconds(), world.pace.sync / 36), world.pace.resync)
        due = world.now + timedelta(seconds=wait) if wait else None
        syncs = Syncs(world.now, provider.edits(), provider.facts(), due, since, provider.error)
    annotate(infra_pool, keys.SYNCS, msgspec.json.encode(syncs).decode())


class _Provider:
    def __init__(self, world: World, infra_pool: Object, pool: Object) -> None:
        self.world, self.infra_pool, self.pool = world, infra_pool, pool
        self.spec, self.faults = infra_pool["spec"], annotations(pool)
        self.group = auto_scaling_group.find(infra_pool)
        self.conditions = Conditions(infra_pool, world.now, NEW_STYLE)
        self.has_machines = bool(get(infra_pool, "status.infrastructureMachineKind"))
        self.error = ""

    def edits(self) -> str:
        """It watches the MachinePool, whose status changes when a Node comes or goes."""
        specs = [each["spec"] | {"providerIDList": None} for each in (self.pool, self.infra_pool)]
        return cloud.digest(specs, get(self.pool, "status.nodeRefs"), self.faults.get(keys.MANAGED_BY))

    def facts(self) -> str:
        faults = [self.faults.get(key) for key in (keys.ACCESS_DENIED, keys.REFUSED_UPDATE)]
        group = self.group and (self.group.listed, self._unrecorded(self.group), self._template(self.group))
        return cloud.digest(faults, group)

    def sync(self) -> float:
        """Returns the seconds after which it asks to run again, or 0."""
        if keys.ACCESS_DENIED in self.faults:
            self.error = keys.ACCESS_DENIED
            cause = self._aws_error("DescribeAutoScalingGroups", 403, self.faults[self.error] or DENIED)
            message = f'failed to describe AutoScaling Group: "{name(self.infra_pool)}": {cause}'
            self.conditions.remove("ASGReady")  # Each new request ID resets the time of its transition.
            self.conditions.old(
                "ASGReady", None, "ASGNotFound", f"failed to query AWSMachinePool by name: {message}"
            )
            return 0
        if self.group:
            wait = self._sync_group(self.group)
        else:
            self.group, wait = self._create(), self.world.pace.sync / 12
        put(self.infra_pool, "status.launchTemplateVersion", str(self.group.template.version))
        auto_scaling_group.save(self.infra_pool, self.group)
        return wait

    def _create(self) -> Group:
        put(self.infra_pool, "status.launchTemplateID", f"lt-{cloud.digest(name(self.infra_pool))}")
        self.conditions.old("LaunchTemplateReady", True)
        zones = self.spec.get("availabilityZones", [])
        return Group(self._template(None), get(self.pool, "spec.replicas", 1), zones, self._group_settings())

    def _sync_group(self, group: Group) -> float:
        template = self._template(group)
        changed = template.settings != group.template.settings
        if changed and group.to_refresh:
            group.to_refresh = []  # It cancels the refresh, and comes back to start another.
            return self.world.pace.sync / 6
        group.template = template
        if changed:
            if not get(self.spec, "refreshPreferences.disable"):
                group.to_refresh = [each.provider_id for each in group.running]  # even those that match
            self.conditions.old("PostLaunchTemplateUpdateOperationSuccess", True)
        if self.has_machines:
            self._sync_machines(group)
        if refusal := self._update(group):
            self.error = keys.REFUSED_UPDATE
            cause = self._aws_error("UpdateAutoScalingGroup", 400, f"ValidationError: {refusal}")
            message = f'Failed to update ASG: failed to update ASG "{name(self.infra_pool)}": {cause}'
            self.world.warn(self.infra_pool, "FailedUpdate", message)
        else:
            self._publish(group)
        return 0

    def _template(self, group: Group | None) -> LaunchTemplate:
        """The launch template that the objects call for: the group's own, or the next version."""
        wanted, machine = self.spec.get("awsLaunchTemplate", {}), get(self.pool, "spec.template.spec")
        kubelet = machine.get("version", "")
        image = get(wanted, "ami.id") or f"ami-{cloud.digest(kubelet, self.faults.get(keys.NEW_IMAGE))}"
        compared = [wanted.get(field) for field in COMPARED.split()]
        secret = get(machine, "bootstrap.configRef.name") or get(machine, "bootstrap.dataSecretName")
        settings = cloud.digest(compared, image, self.spec.get("additionalTags") or None, secret)
        user_data = join_token.user_data(join_token.config_of(self.world, self.pool))
        old = group.template if group else None
        if old and (old.settings, old.user_data) == (settings, user_data):
            return old
        if old and old.image == image:
            kubelet = old.kubelet  # A pinned image keeps its kubelet, whatever version the pool asks for.
        version = old.version + 1 if old else 1
        return LaunchTemplate(version, settings, user_data, wanted.get("instanceType", ""), image, kubelet)

    def _group_settings(self) -> str:
        return cloud.digest([self.spec.get(field) for field in GROUP_SETTINGS.split()])

    def _update(self, group: Group) -> str:
        """Returns why AWS refused, if it did."""
        replicas = get(self.pool, "spec.replicas", 1)
        least, most = self.spec.get("minSize", 0), self.spec.get("maxSize", replicas)
        if self.faults.get(keys.MANAGED_BY, "false") != "false":
            with self.world.edit(self.pool) as pool:
                pool["spec"]["replicas"] = group.desired
            # The provider then sends no size, and AWS moves the group's own into the new bounds.
            replicas = min(max(group.desired, least), most)
        if (replicas, self._group_settings()) == (group.desired, group.settings):
            return ""
        if keys.REFUSED_UPDATE in self.faults:
            return self.faults[keys.REFUSED_UPDATE] or "The subnet ID 'subnet-0bad' does not exist"
        if not least <= replicas <= most:
            bounds = f"min size:{least} and max size:{most}"
            return f"Desired capacity:{replicas} must be between the specified {bounds}"
        group.desired, group.settings = replicas, self._group_settings()
        group.zones = self.spec.get("availabilityZones", [])
        return ""

    def _unrecorded(self, group: Group) -> list[str]:
        if not self.has_machines:
            return []
        recorded = {each["spec"]["providerID"] for each in self.world.owned(self.infra_pool, "AWSMachine")}
        return [each for each in group.listed if each not in recorded]

    def _sync_machines(self, group: Group) -> None:
        """Every listed instance gets an AWSMachine, even a terminated one that has had one before."""
        unrecorded = set(self._unrecorded(group))
        for instance in group.instances:
            if instance.provider_id in unrecorded:
                self._create_machine(instance)
        for infra in self.world.owned(self.infra_pool, "AWSMachine"):
            if infra["spec"]["providerID"] not in group.listed:
                self.world.delete(self.world.controller(infra) or infra)

    def _create_machine(self, instance: cloud.SimulatedInstance) -> None:
        labels = {
            keys.CLUSTER_NAME: self.pool["spec"]["clusterName"],
            keys.POOL_NAME: label_value(name(self.pool)),
        }
        spec = {
            "providerID": instance.provider_id,
            "instanceID": instance.provider_id.rpartition("/")[2],
            "instanceType": instance.instance_type,
            "ami": {"id": instance.image},
        }
        machine_name = f"{name(self.infra_pool)}-{self.world.suffix()}"
        infra = new("AWSMachine", machine_name, spec, labels=labels, finalizers=[infra_machine.FINALIZER])
        adopt(infra, self.infra_pool, controller=False)
        cloud.remember(infra, [instance])
        self.world.create(infra)

    def _publish(self, group: Group) -> None:
        arn = "arn:aws:autoscaling:eu-west-1:000000000000:autoScalingGroup"
        self.spec["providerID"] = f"{arn}:autoScalingGroupName/{name(self.infra_pool)}"
        put(self.infra_pool, "spec.providerIDList", list(group.listed) or None)
        instances = [{"instanceID": each.rpartition("/")[2]} for each in group.listed]
        put(self.infra_pool, "status.instances", instances or None)
        self.infra_pool["status"] |= {"replicas": len(instances), "ready": True}
        self.conditions.old("Ready", True)
        self.conditions.old("ASGReady", True)

    def _aws_error(self, operation: str, status: int, error: str) -> str:
        request = uuid.UUID(int=self.world.random.getrandbits(128), version=4)
        return (
            f"operation error Auto Scaling: {operation}, https response error StatusCode: {status}, "
            f"RequestID: {request}, api error {error}"
        )
