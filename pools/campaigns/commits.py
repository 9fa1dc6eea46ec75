"""The changes that GitOps steps ask for, grouped by what applies them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from pools.actions.authorization import client_as
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import OVER
from pools.fleet.thread_limits import thread_for
from topology.gitops import GitSource, read_git_source, unchecked
from topology.kube.errors import KubeError
from topology.records import GitOps
from topology.text import safe_text

_TIMEOUT = 5.0
_PARALLEL_READS = 8


class CommitGroup(msgspec.Struct, frozen=True):
    management: str
    owner: GitOps
    source: GitSource
    steps: list[CampaignStep]


def commit_groups(steps: Iterable[CampaignStep], *, only_due: bool) -> list[CommitGroup]:
    """Reads each group's repository and path from its management cluster."""
    grouped: dict[tuple[str, GitOps], list[CampaignStep]] = defaultdict(list)
    for step in steps:
        wanted = step.commit_is_due or not (only_due or step.arrived_at or step.state in OVER)
        if step.gitops and wanted:
            grouped[step.management, msgspec.convert(step.gitops, GitOps)].append(step)
    with ThreadPoolExecutor(_PARALLEL_READS) as threads:
        sources = threads.map(lambda key: _source(*key), grouped)
        return [CommitGroup(*key, source, grouped[key]) for key, source in zip(grouped, sources, strict=True)]


def as_yaml(groups: Iterable[CommitGroup]) -> str:
    return "".join(line for group in groups for line in _lines(group)) or "# There is nothing to commit.\n"


def _source(management: str, owner: GitOps) -> GitSource:
    try:
        with thread_for(management):
            return read_git_source(client_as(management, ()).with_timeout(_TIMEOUT), owner)
    except KubeError as error:
        return GitSource(unchecked=unchecked(owner.title, error))


def _lines(group: CommitGroup) -> Iterator[str]:
    owner, source = group.owner, group.source
    yield _comment(f"{owner.tool} {owner.kind} {owner.name}, in {group.management}")
    yield _comment(f"Repository: {source.repository or 'cannot be read'}")
    if source.revision:
        yield _comment(f"Revision: {source.revision}")
    yield _comment(f"Path: {source.path or 'cannot be read'}")
    for step in group.steps:
        when = "commit now" if step.commit_is_due else "NOT YET: wait for its turn"
        yield "---\n" if step.to_commit else ""
        yield _comment(f"Step {step.number}, wave {step.wave}, {step}: {when}")
        yield step.to_commit or _comment("Its change is worked out when its turn comes.")
    yield "\n"


def _comment(text: str) -> str:
    """Text from a cluster must not end the comment, and become part of a manifest."""
    return f"# {safe_text(' '.join(text.split()))}\n"
