"""A campaign's changes for Git, with those whose turn is still to come."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from pools.actions.authorization import client_as
from pools.actions.commits import ListedChange, source_for
from pools.campaigns.commit_holds import hold_of_step
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import OVER
from pools.fleet.thread_limits import thread_for
from pools.fleet.view import FleetView
from topology.gitops import GitSource, read_git_source, unchecked
from topology.kube.errors import KubeError
from topology.records import GitOps

_TIMEOUT = 5.0
_PARALLEL_READS = 8


def listed_changes(view: FleetView, steps: Iterable[CampaignStep], *, only_due: bool) -> list[ListedChange]:
    """Reads each repository and path from its management cluster, since a later step has no plan yet."""
    to_come = (step for step in steps if step.gitops and not (step.arrived_at or step.state in OVER))
    holds = {step: hold for step in to_come if not ((hold := hold_of_step(step, view.now)) and only_due)}
    owners = {step: (step.management, msgspec.convert(step.gitops, GitOps)) for step in holds}
    distinct = set(owners.values())
    with ThreadPoolExecutor(_PARALLEL_READS) as threads:
        sources = dict(zip(distinct, threads.map(lambda each: _source(*each), distinct), strict=True))
    return [
        ListedChange(
            *owners[step],
            source=source_for(view.principal, step.management, sources[owners[step]]),
            title=f"Step {step.number}, wave {step.wave}, {step}",
            hold=hold.message if hold else "",
            fragments=step.to_commit,
        )
        for step, hold in holds.items()
    ]


def _source(management: str, owner: GitOps) -> GitSource:
    try:
        with thread_for(management):
            return read_git_source(client_as(management, ()).with_timeout(_TIMEOUT), owner)
    except KubeError as error:
        return GitSource(unchecked=unchecked(owner.title, error))
