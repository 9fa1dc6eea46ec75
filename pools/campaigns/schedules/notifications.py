"""What a schedule announces. Call these inside the transaction that makes the change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from pools.campaigns.models import Omission, Schedule
from pools.history.last_labels import last_labels
from pools.notifications.outbox import announce, resolve
from pools.status.wording import counted
from topology.records import ClusterKey

_EVENT = "campaign.run_missed"
_ClusterId = tuple[str, str, str]


def announce_missed(schedule: Schedule, code: str, message: str, now: datetime) -> None:
    text = f"its run has not started. {message}"
    _announce(schedule, code, dict.fromkeys(schedule.cluster_ids, text), now)


def announce_omissions(schedule: Schedule, omissions: Iterable[Omission], now: datetime) -> None:
    """A route hears only of a cluster that it covers."""
    found: dict[_ClusterId, list[Omission]] = defaultdict(list)
    for each in omissions:
        own = (each.management, each.namespace, each.cluster)
        within = [where for where in schedule.cluster_ids if where[0] == each.management and not each.cluster]
        for where in within or [own]:
            found[where].append(each)
    texts = {
        where: f"its run left out {first.name}. {first.message}"
        + f" It also left out {counted(len(rest), 'other pool')} of that cluster." * bool(rest)
        for where, (first, *rest) in found.items()
    }
    _announce(schedule, "left-out", texts, now)


def resolve_missed(schedule: Schedule) -> None:
    resolve(_EVENT, f"schedule:{schedule.id}:")


def _announce(schedule: Schedule, code: str, texts: Mapping[_ClusterId, str], now: datetime) -> None:
    # They share a key, so a route hears of each cause once a day, or again after a run that went well.
    last_good = schedule.runs.filter(code="").values_list("pk", flat=True).first()
    for (management, namespace, cluster), text in texts.items():
        announce(
            key=f"schedule:{schedule.id}:{code}:{last_good}:{now:%Y%m%d}",
            event=_EVENT,
            management=management,
            namespace=namespace,
            cluster=cluster,
            text=f"{schedule.owner}'s repeating campaign “{schedule}”: {text}",
            path=schedule.get_absolute_url(),
            data={"schedule": str(schedule.id), "name": schedule.name, "code": code},
            labels=last_labels(management, ClusterKey(namespace, cluster)),
        )
