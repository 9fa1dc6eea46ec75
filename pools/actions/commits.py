"""The changes that await a commit: whether each is due, and all of them as YAML."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from pools.actions.models import Action, ActionState
from pools.actions.planning.git_change import as_fragments
from pools.actions.planning.plan import GitChange, Plan
from topology.text import safe_text

# A pull request can wait out a holiday. A campaign's step waits for as long as its campaign does.
LONGEST_WAIT = timedelta(days=14)
_UNCHECKED_AFTER = timedelta(minutes=2)


class ListedChange(NamedTuple):
    management: str
    commit: GitChange
    title: str
    hold: str  # why it must not be committed now


def waiting_sentence(plan: Plan, detail: str = "") -> str:
    assert plan.commit
    return f"Waiting for the change to arrive from the {plan.commit.owner.title}. {detail}".strip()


def why_not_due(action: Action, now: datetime) -> str:
    """Why a waiting action's change must not be committed now, or "" if it is due."""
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
        groups[each.management, each.commit.owner].append(each)
    return (
        "".join(line for group in groups.values() for line in _lines(group))
        or "# There is nothing to commit.\n"
    )


def _lines(group: list[ListedChange]) -> Iterator[str]:
    owner, source = group[0].commit.owner, group[0].commit.source
    yield _comment(f"{owner.title}, in {group[0].management}")
    yield _comment(f"Repository: {source.repository or 'cannot be read'}")
    if source.revision:
        yield _comment(f"Revision: {source.revision}")
    yield _comment(f"Path: {source.path or 'cannot be read'}")
    yield from map(_comment, filter(None, (source.trouble, source.unchecked)))
    for each in group:
        yield "---\n"
        yield _comment(f"{each.title}: {f'NOT YET. {each.hold}' if each.hold else 'commit now'}")
        yield as_fragments(each.commit.edits)
    yield "\n"


def _comment(text: str) -> str:
    """Text from a cluster must not end the comment, and become part of a manifest."""
    return f"# {safe_text(' '.join(text.split()))}\n"
