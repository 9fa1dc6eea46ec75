"""The changes that await a commit: whether each is due, and all of them as YAML."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from pools.access.principal import Principal
from pools.actions.models import Action, ActionState
from pools.actions.planning.plan import GitChange, Plan
from topology.gitops import GitSource
from topology.records import GitOps
from topology.text import safe_text

# A pull request can wait out a holiday. A campaign's step waits for as long as its campaign does.
LONGEST_WAIT = timedelta(days=14)
_UNCHECKED_AFTER = timedelta(minutes=2)


class ListedChange(NamedTuple):
    management: str
    owner: GitOps
    source: GitSource
    title: str
    hold: str  # why it must not be committed now
    fragments: str  # YAML; empty if it is not known yet


def source_for(reader: Principal, management: str, source: GitSource) -> GitSource:
    return source.with_errors(partial(reader.can_see, management))


def commit_for(reader: Principal, action: Action) -> GitChange | None:
    commit = action.plan.commit
    return commit and replace(commit, source=source_for(reader, action.management, commit.source))


def waiting_sentence(plan: Plan, detail: str = "") -> str:
    assert plan.commit
    return f"Waiting for the change to arrive from the {plan.commit.owner.title}. {detail}".strip()


def why_not_due(action: Action, now: datetime) -> str:
    """What the action itself holds against its commit. Ask `holds_of_actions`, which adds its campaign's."""
    if action.due and now > action.due + _UNCHECKED_AFTER:
        return "No worker has checked lately that it is still safe."
    return action.commit_hold


def clashing_wait(action: Action) -> Action | None:
    """Another action that awaits a commit to one of the same fields."""
    waiting = Action.objects.filter(
        state=ActionState.AWAITING_COMMIT,
        management=action.management,
        namespace=action.namespace,
        cluster=action.cluster,
    )
    return next(
        (each for each in waiting.exclude(pk=action.pk) if each.plan.fields & action.plan.fields), None
    )


def as_yaml(changes: Iterable[ListedChange]) -> str:
    """Grouped by what applies them."""
    groups = defaultdict(list)
    for each in changes:
        groups[each.management, each.owner].append(each)
    return (
        "".join(line for group in groups.values() for line in _lines(group))
        or "# There is nothing to commit.\n"
    )


def _lines(group: list[ListedChange]) -> Iterator[str]:
    owner, source = group[0].owner, group[0].source
    yield _comment(f"{owner.title}, in {group[0].management}")
    yield _comment(f"Repository: {source.repository or 'cannot be read'}")
    if source.revision:
        yield _comment(f"Revision: {source.revision}")
    yield _comment(f"Path: {source.path or 'cannot be read'}")
    yield from map(_comment, filter(None, (source.trouble, source.unchecked)))
    for each in group:
        yield "---\n" if each.fragments else ""
        yield _comment(f"{each.title}: {f'NOT YET. {each.hold}' if each.hold else 'commit now'}")
        yield each.fragments or _comment("Its change is worked out when its turn comes.")
    yield "\n"


def _comment(text: str) -> str:
    """Text from a cluster must not end the comment, and become part of a manifest."""
    return f"# {safe_text(' '.join(text.split()))}\n"
