"""Decides which notifications a rollout sends. Each is sent once."""

from datetime import datetime, timedelta
from typing import NamedTuple

from pools.fleet.narrowing import decode_labels
from pools.history.rollouts.models import Rollout
from pools.history.rollouts.rollout_record import Outcome, RolloutRecord
from pools.notifications.outbox import announce, resolve
from pools.status.progress.progress import RolloutState
from pools.status.wording import duration

# A pinned image is often changed a moment after the version.
PINNED_GRACE = timedelta(seconds=30)


class Notice(NamedTuple):
    rollout: str
    key: str
    event: str
    at: datetime
    text: str


def take_notices(record: RolloutRecord) -> list[Notice]:
    """The notifications that are due and not yet sent. Marks them as sent."""
    progress, now = record.progress, record.observed_at
    due = {}
    if (
        progress.state in (RolloutState.ROLLING, RolloutState.STALLED, RolloutState.UNKNOWN)
        and not record.outcome
    ):
        due["started"] = ("started", record.started_at, f"started: {progress.change}")
    in_grace = progress.code == "pinned-image" and now - record.started_at < PINNED_GRACE
    if progress.state is RolloutState.STALLED and not record.outcome and not in_grace:
        # A rollout that stalls repeatedly without progress is reported once.
        due[f"stalled-at-{record.pace.done}"] = (
            "stalled",
            now,
            f"has stalled at {progress.sentence}. {progress.cause}",
        )
    if record.ended_at:
        due["ended"] = ("ended", record.ended_at, _ending(record, record.ended_at))
    notices = [Notice(record.id, key, *rest) for key, rest in due.items() if key not in record.told]
    record.told += [notice.key for notice in notices]
    return notices


def _ending(rollout: RolloutRecord, ended_at: datetime) -> str:
    if rollout.outcome is Outcome.FINISHED:
        took = duration((ended_at - rollout.started_at).total_seconds())
        return f"finished after {took}: {rollout.progress.change}"
    return f"ended: {rollout.progress.change}. {rollout.milestones[-1].text}"


def send_notice(notice: Notice, rollout: Rollout) -> None:
    by = f" (by {rollout.started_by})" if rollout.started_by and notice.event == "started" else ""
    names = ("id", "kind", "name", "cluster", "state", "change", "updated", "total", "started_by")
    announce(
        key=f"rollout:{rollout.id}:{notice.key}",
        event=f"rollout.{notice.event}",
        management=rollout.management,
        namespace=rollout.namespace,
        cluster=rollout.cluster,
        text=f"The rollout of {rollout.name} in the cluster {rollout.cluster} {notice.text}{by}",
        path=rollout.get_absolute_url(),
        data={name: getattr(rollout, name) for name in names},
        at=notice.at,
        labels=decode_labels(rollout.labels),
    )
    if notice.event == "ended":
        resolve_stall(rollout.id)


def resolve_stall(rollout_id: str) -> None:
    resolve("rollout.stalled", f"rollout:{rollout_id}:")
