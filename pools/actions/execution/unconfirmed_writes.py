"""Resolves writes that got no reply. Such a write may be applied, lost, or still in flight."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from pools.actions.authorization import READ_ONLY
from pools.actions.execution import apply_writes
from pools.actions.models import Action, ActionState, Step
from pools.actions.planning.plan import Write
from topology.kube.client import Client
from topology.kube.errors import Conflict, Forbidden, KubeError, NotFound
from topology.records import keys

FENCE = keys.OUR_PREFIX + "fence"
# An API server gives up on a request after a minute.
LONGEST_FLIGHT = timedelta(seconds=90)


def has_landed(client: Client, action: Action, step: Step) -> bool:
    if apply_writes.was_applied(client, action.plan, step.number):
        return True
    # Check SQL second, because `witness` writes there before the action's ID on the object is overwritten.
    return Step.objects.filter(pk=step.pk, status=Step.Status.DONE).exists()


def witness(client: Client, action: Action, write: Write) -> None:
    """Confirms the previous action's write to an object, before our patch overwrites its ID there."""
    doubtful = Step.objects.filter(
        status=Step.Status.SENDING,
        action__state=ActionState.EXECUTING,
        action__management=action.management,
        action__namespace=action.namespace,
    )
    for step in doubtful.exclude(action=action).select_related("action"):
        if step.write.ref == write.ref and apply_writes.was_applied(client, step.action.plan, step.number):
            Step.objects.filter(pk=step.pk, status=Step.Status.SENDING).update(status=Step.Status.DONE)


def fence(client: Client, step: Step) -> None:
    """Make sure that the step's last attempt cannot be applied later, or raise KubeError.

    It carries a resourceVersion, so any change to the object stops it. Without this, a late decrement could
    arrive after its mark was undone, and delete some other machine.
    """
    write = step.write
    resource = client.resource(write.ref.group, write.ref.kind)
    metadata = {"resourceVersion": write.resource_version, "annotations": {FENCE: write.resource_version}}
    try:
        current = client.get(resource, write.ref.namespace, write.ref.name)
        if current["metadata"]["resourceVersion"] != write.resource_version:
            return
        if settings.READ_ONLY:
            raise Forbidden(READ_ONLY)
        client.patch(resource, write.ref.namespace, write.ref.name, {"metadata": metadata})
    except (Conflict, NotFound):
        return
    except KubeError:
        if timezone.now() < step.at + LONGEST_FLIGHT:
            raise
