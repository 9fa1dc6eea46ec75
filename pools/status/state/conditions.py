"""Tells conditions that matter from those that only look alarming."""

import re

from pools.status.wording import words
from topology.records import BaseRecord, Condition, Machine, Node, Pool

_FALSE_IS_QUIET = {"Paused", "Deleting", "RollingOut", "ScalingUp", "ScalingDown", "Remediating", "Updating"}
_ERROR_REASON = re.compile("Fail|Error|Quota|Insufficient|Denied|Unauthorized|Forbidden|Invalid|Exceeded")


def _is_activity(condition: Condition) -> bool:
    """True while work goes on, and False at rest."""
    return condition.meaning == "activity" or condition.type in _FALSE_IS_QUIET


def is_quiet(condition: Condition, record: BaseRecord) -> bool:
    """Whether the condition is in its good state, or is a known false alarm."""
    type = condition.type
    if isinstance(record, Node):
        # Besides Ready, a Node's conditions name problems; EKS adds some more that end in Ready.
        return condition.status == ("True" if type.endswith(("Ready", "Healthy")) else "False")
    if (
        isinstance(record, Pool)
        and record.external_etcd
        and record.control
        and condition == record.control.etcd
    ):
        return condition.status != "False"
    if isinstance(record, Machine):
        if type in record.negative_gates:
            return condition.status == "False"
        # A pool Machine keeps these conditions even after it recovers.
        stale = type == "OwnerRemediated" or (type == "Ready" and condition.old_style)
        if stale and record.is_true("HealthCheckSucceeded") and record.is_true("NodeReady"):
            return True
    return condition.status == ("False" if _is_activity(condition) else "True")


def is_error(condition: Condition) -> bool:
    """Whether something went wrong, as opposed to not having finished yet."""
    if condition.status != "False" or _is_activity(condition):
        return False
    if condition.meaning:
        return condition.meaning == "error"
    return condition.severity == "Error" or _ERROR_REASON.search(condition.reason) is not None


def words_of(condition: Condition) -> str:
    return condition.message.strip() or words(condition.reason) or f"{words(condition.type)}: no"


def error_of(record: BaseRecord | None) -> Condition | None:
    return _most_specific([each for each in record.conditions if is_error(each)]) if record else None


def complaint_of(record: BaseRecord | None) -> Condition | None:
    """The condition that best says why the record is not ready, error or not."""
    if record is None:
        return None
    return error_of(record) or _most_specific(
        [each for each in record.conditions if each.status == "False" and not is_quiet(each, record)]
    )


def _most_specific(conditions: list[Condition]) -> Condition | None:
    """The most specific condition. Ready and Available only summarise the others."""
    return min(
        conditions, key=lambda each: (not each.message, each.type in ("Ready", "Available")), default=None
    )
