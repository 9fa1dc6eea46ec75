"""Combines the feeds' statuses: whether to commit, whether data is current, and which kinds are missing."""

from collections.abc import Collection, Mapping
from typing import Literal

import msgspec

from topology.kube.discovery import CLUSTER_API
from topology.kube.errors import (
    Forbidden,
    NotFound,
    NotInstalled,
    Throttled,
    Unauthorized,
    Unreachable,
    explain_webhook,
)
from topology.mirror.feed import FeedKey, FeedStatus
from topology.mirror.kinds import Kind
from topology.records import Unseen

# A watch that reconnects within this time does not make the data stale.
BLIP = 2.0
# The time allowed for a routine watch renewal or relist.
LAG = 10.0
# A provider's kind that fails for this long no longer delays the first commit.
GIVE_UP_WAITING = 5.0
_FLEET_KINDS = ("Cluster", "MachinePool", "MachineDeployment")


class Freshness(msgspec.Struct, frozen=True):
    complete: bool
    """Every kind is listed, or known to be unreadable. Before that, a commit would erase good data."""
    problem: str
    unseen: tuple[Unseen, ...]
    behind: float | None
    """The age of the data in seconds; None if the data came from an earlier writer."""


def assess(feeds: Mapping[FeedKey, FeedStatus], needed: Collection[Kind]) -> Freshness:
    """A kind that is not `needed` and has no records is ignored, since it cannot make a page wrong."""
    matter = {key: feed for key, feed in feeds.items() if key[:2] in needed or feed.holds_records}
    troubled = {key: feed for key, feed in matter.items() if _is_troubled(key, feed)}
    problem = _nothing_to_show(feeds)
    complete = not problem and all(_is_settled(key, feed) for key, feed in feeds.items())
    ages = [feed.behind for feed in troubled.values()]
    behind = None if problem or None in ages else max(filter(None, ages), default=0.0)
    if troubled and not problem:
        problem = _explain(*max(troubled.items(), key=lambda item: item[1].error is not None))
    unseen = (
        _unseen(key, feed)
        for key, feed in sorted(matter.items())
        if _is_unseen(feed) or (_fails_alone(key, feed) and _keeps_failing(feed, BLIP))
    )
    return Freshness(complete, problem, tuple(unseen), behind)


def _is_unseen(feed: FeedStatus) -> bool:
    return not feed.holds_records and (feed.denied or not feed.listed)


def _fails_alone(key: FeedKey, feed: FeedStatus) -> bool:
    """A failing conversion webhook affects only the pools that need its kind. They keep its last records."""
    if not (feed.error and feed.error.webhook):
        return False
    return key.group != CLUSTER_API or (feed.listed and key.kind not in ("Cluster", "Machine"))


def _keeps_failing(feed: FeedStatus, seconds: float) -> bool:
    """An API server answers 429 while it fills its cache for a kind that nobody has asked for yet."""
    return feed.failing_for > (LAG if isinstance(feed.error, Throttled) else seconds)


def _is_settled(key: FeedKey, feed: FeedStatus) -> bool:
    return feed.listed or feed.denied or (key.group != CLUSTER_API and _keeps_failing(feed, GIVE_UP_WAITING))


def _is_troubled(key: FeedKey, feed: FeedStatus) -> bool:
    if _fails_alone(key, feed):
        return False
    if _is_unseen(feed):
        return key.group == CLUSTER_API and _keeps_failing(feed, BLIP) and not feed.denied
    if feed.behind is None:
        return True
    return feed.behind > (BLIP if feed.error else LAG) or feed.failing_for > BLIP


def _nothing_to_show(feeds: Mapping[FeedKey, FeedStatus]) -> str:
    """Without these kinds the fleet would look empty, so it is reported as unreachable instead."""
    fleet = {
        key: feed for key, feed in feeds.items() if key.group == CLUSTER_API and key.kind in _FLEET_KINDS
    }
    for key, feed in fleet.items():
        if key.kind == "Cluster" and isinstance(feed.error, NotInstalled):
            return feed.error.message
    if not all(feed.denied for feed in fleet.values()):
        return ""
    if any(key.namespace for key in fleet):
        return (
            "Our account may not list and watch Clusters or pools in the namespaces given. "
            "Check their names, and run `capi-dashboard doctor` for the missing permissions."
        )
    return (
        "Our account may not list and watch Clusters or pools across all namespaces. Grant that "
        "(`capi-dashboard doctor` lists what is missing), or name its namespaces with --namespace."
    )


def _explain(key: FeedKey, feed: FeedStatus) -> str:
    """Everyone who sees the management cluster reads this, so it names no namespace."""
    error = None if feed.listing else feed.error
    match error:
        case None:
            return f"Reading the {key.kind} objects again, after a break in their watch."
        case Forbidden():
            return (
                f"Our account may not list and watch {key.kind} ({key.group}). "
                "Grant both verbs; `capi-dashboard doctor` lists what is missing."
            )
        case NotFound():
            return f"The CRD for {key.kind} ({key.group}) is not installed."
        case Unreachable() | Unauthorized():
            return error.message
        case _ if error.webhook:
            return explain_webhook(key.kind, error)
        case _:
            return f"Reading {key.kind} objects fails: {error.message}"


def _unseen(key: FeedKey, feed: FeedStatus) -> Unseen:
    reason: Literal["syncing", "forbidden", "not installed", "error"] = "error"
    match feed.error:
        case None:
            reason = "syncing"
        case Forbidden():
            reason = "forbidden"
        case NotFound():
            reason = "not installed"
    message = _explain(key, feed) if feed.error else f"Reading the {key.kind} objects for the first time."
    return Unseen(
        meta=Unseen.meta_for(*key),
        group=key.group,
        unseen_kind=key.kind,
        reason=reason,
        message=message,
        webhook=bool(feed.error and feed.error.webhook),
    )
