"""Keeps a rolling pool's annotations in step with its action. The mirror shows the rollout from them."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from pools.actions import log_writer
from pools.actions.authorization import client_as
from pools.actions.models import Action, ActionState
from pools.status.state.target import REPLACE_BEFORE, REPLACE_PAUSED
from topology.kube.errors import Forbidden, Invalid, KubeError, NotFound

KEEP_TRYING = timedelta(days=1)


def publish(action: Action) -> bool:
    """Updates the annotations. Returns False if it should be tried again."""
    if settings.READ_ONLY or not action.written_at:
        return True
    try:
        _annotate(action)
    except NotFound:
        pass
    except (Forbidden, Invalid) as error:
        message = f"The pool's {REPLACE_BEFORE} annotations are out of date, and it may seem to be rolling."
        log_writer.note(action, "not_published", f"{message} {error.message}")
    except KubeError:
        return action.finished_at is not None and timezone.now() > action.finished_at + KEEP_TRYING
    return True


def _annotate(action: Action) -> None:
    trigger = action.plan.writes[0]
    ours = next(change.after for change in trigger.changes if change.steps[-1] == REPLACE_BEFORE)
    client, ref = client_as(action.management, action.acts_as), trigger.ref
    resource = client.resource(ref.group, ref.kind)
    metadata = client.get(resource, ref.namespace, ref.name)["metadata"]
    # After a cancel, the annotations may already be those of a newer rollout.
    if metadata["uid"] != trigger.uid or metadata.get("annotations", {}).get(REPLACE_BEFORE) != ours:
        return
    annotations = {
        REPLACE_BEFORE: ours if action.is_open else None,
        REPLACE_PAUSED: action.state if action.state in (ActionState.PAUSED, ActionState.HALTED) else None,
    }
    patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}}
    client.patch(resource, ref.namespace, ref.name, patch)
