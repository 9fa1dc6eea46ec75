"""A Kubernetes Event for each write, so that `kubectl describe` says who did it and why."""

from django.conf import settings

from pools.actions import log_writer
from pools.actions.models import Action, Step
from pools.actions.planning.sending import Result, attempt
from topology.kube.client import FIELD_MANAGER, Client
from topology.records import keys

MAX_MESSAGE = 1000


def leave_event(client: Client, action: Action, step: Step) -> None:
    """Creates the Event. A failure is only noted, since the write was made and the log has it."""
    if settings.READ_ONLY:
        return
    write, undone = step.write, step.status == Step.Status.UNDONE
    ref, time = write.ref, step.at.strftime("%Y-%m-%dT%H:%M:%SZ")
    message = f"{write.summary}{', then undone' if undone else ''}. By {action.by}: {action.reason}"
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            # The same name each time, so that recovery from a crash leaves no duplicate.
            "name": f"{ref.name[:200].rstrip('.-')}.{action.id.hex}-{step.number}",
            "annotations": {keys.ACTION: str(action.id)},
        },
        "involvedObject": {
            "apiVersion": write.api_version,
            "kind": ref.kind,
            "namespace": ref.namespace,
            "name": ref.name,
            "uid": write.uid,
        },
        "type": "Warning" if undone else "Normal",
        "reason": "Dashboard" + action.action.title().replace("-", ""),
        "message": message[:MAX_MESSAGE],
        "source": {"component": FIELD_MANAGER},
        "reportingComponent": FIELD_MANAGER,
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
    failure = attempt(lambda: client.create(client.resource("", "Event"), ref.namespace, event))
    if failure and failure.result is not Result.CONFLICT:
        message = f"No Kubernetes Event was left on {ref.name}: {failure.error.message}"
        log_writer.note(action, "no_event", message)
