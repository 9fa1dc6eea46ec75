"""Copies the milestones of actions and rollouts to the timeline."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db import DatabaseError, transaction

from pools.actions.models import TROUBLE_STATES, Action, ActionState, Entry
from pools.fleet.narrowing import decode_labels, encode_labels
from pools.history.entries import CHUNK, NewEntry, save_entries, storable
from pools.history.last_labels import last_labels
from pools.history.location import Location, stable_id
from pools.history.machines.action_machines import index_targets
from pools.history.models import HistoryEntry
from pools.history.rollouts.models import Rollout
from pools.history.rollouts.rollout_record import Outcome
from pools.status.wording import duration, words
from topology.records import ClusterKey

logger = logging.getLogger(__name__)

_ENDINGS = (*TROUBLE_STATES, ActionState.SUCCEEDED, ActionState.CANCELLED)


def copy_actions() -> None:
    """Copies what is new in the action log. Readers call it too, since no worker may be running.

    If the database takes no writes, the entries wait for the next call.
    """
    waiting = Entry.objects.filter(copied=False).select_related("action").defer("action__preview")
    try:
        while entries := list(waiting[:CHUNK]):
            with transaction.atomic():
                save_entries((each for entry in entries for each in _of_action(entry)), correct=True)
                for entry in entries:
                    if entry.code in ("confirmed", ActionState.REFUSED):
                        index_targets(entry.action, entry.at)
                Entry.objects.filter(pk__in=[each.pk for each in entries]).update(copied=True)
    except DatabaseError as error:
        logger.warning("The action log cannot be copied to the timeline: %s", error)


def copy_rollout(rollout: Rollout) -> None:
    # A rollout is saved every second while it moves, and seldom has anything new for the timeline.
    entries = list(_of_rollout(rollout))
    stored = HistoryEntry.objects.filter(key__in=[each.key for each in entries])
    known = set(stored.values_list("key", "text", "by"))
    if news := [each for each in entries if (each.key, storable(each.text), storable(each.by)) not in known]:
        save_entries(news, correct=True)


def copy_earlier(management: str, now: datetime) -> None:
    """For a new timeline: adds the actions and rollouts that were stored before it began."""
    since = now - timedelta(days=settings.HISTORY_DAYS)
    logged = Entry.objects.filter(action__management=management, at__gte=since)
    logged.exclude(code="progress").update(copied=False)
    for rollout in Rollout.objects.filter(management=management).iterator():
        save_entries(_of_rollout(rollout), correct=True)


def _of_action(entry: Entry) -> Iterator[NewEntry]:
    action = entry.action
    title = f"{words(action.action)} {action.target} {action.detail}".strip()
    if entry.code == "confirmed":
        kind, text = "confirmed", f"{title}. Reason: {action.reason}"
    elif entry.control:
        kind, text = entry.control.lower(), f"{title}: {entry.control.lower()}. {entry.message}"
    # A refusal that names its caller came before the action began, or left it running.
    elif entry.code in _ENDINGS or (entry.code == ActionState.REFUSED and not entry.by):
        kind, text = entry.code.replace("_", "-"), f"{title}: {words(entry.code).lower()}. {entry.message}"
    else:
        return
    location = _location(action, action.pool_kind, action.pool_name)
    data: dict[str, object] = {"action": str(action.pk)}
    if action.kind == "machine":
        data["machines"] = action.names
    key = stable_id(action.pk, entry.pk)
    by = action.by if kind == "confirmed" else entry.by
    yield NewEntry(key, entry.at, f"action-{kind}", text, location, by=by, data=data, began=action.planned_at)


def _of_rollout(rollout: Rollout) -> Iterator[NewEntry]:
    location = _location(rollout, rollout.kind, rollout.name)

    def entry(kind: str, at: datetime, text: str, by: str = "", *occasion: object) -> NewEntry:
        key = stable_id(rollout.id, kind, *occasion)
        data: dict[str, object] = {"rollout": rollout.id}
        return NewEntry(
            key, at, f"rollout-{kind}", text, location, by=by, data=data, began=rollout.started_at
        )

    began = "started" if rollout.witnessed else "was found under way"
    yield entry("started", rollout.started_at, f"A rollout {began}: {rollout.change}.", rollout.started_by)
    for each in rollout.record.milestones:
        if each.kind == "stalled":
            yield entry("stalled", each.at, f"The rollout stalled. {each.text}", "", each.at)
    if rollout.ended_at:
        if rollout.state == Outcome.FINISHED:
            text = f"The rollout finished after {duration(rollout.seconds or 0)}: {rollout.change}."
        else:
            text = f"The rollout ended ({rollout.state_label.lower()}): {rollout.change}."
        yield entry("ended", rollout.ended_at, text)


def _location(row: Action | Rollout, kind: str, name: str) -> Location:
    """A row with no labels is given those that its pool last had, or else its cluster's."""
    location = Location(row.management, row.namespace, row.cluster, kind, name)
    labels = decode_labels(row.labels)
    if labels is None:
        cluster = ClusterKey(row.namespace, row.cluster)
        labels = last_labels(row.management, location.holder) or last_labels(row.management, cluster)
        if labels is not None:
            row.labels = encode_labels(labels)
            type(row)._default_manager.filter(pk=row.pk).update(labels=row.labels)
    return location._replace(labels=tuple(sorted((labels or {}).items())))
