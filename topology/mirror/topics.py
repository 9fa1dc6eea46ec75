"""The names under which writers announce changes, and which live pages follow."""

from collections.abc import Iterable
from typing import Literal

from topology.mirror.keys import PREFIX, Holder, name_of

CHANGES = f"{PREFIX}changes"
"""Channel: the topics that have changed, with spaces between."""
STATES = "states"
"""Topic: a management cluster has begun or ceased to be live."""
LABELS = "labels"
"""Topic: a Cluster has come or gone, or its labels have changed."""

Source = Literal["mirror", "history", "actions", "campaigns"]


def topics_changed(source: Source, management: str, namespaces: Iterable[str]) -> set[str]:
    """What a writer announces. An empty namespace concerns every reader of the source."""
    topics = {f"{source}:{management}/{each}" if each else source for each in namespaces}
    return topics and topics | {f"{source}:/", f"{source}:{management}/"}


def topics_within(source: Source, management: str = "", namespace: str = "") -> set[str]:
    """What a reader follows. An empty part means any."""
    return {source, f"{source}:{management}/{namespace}"}


def holder_topic(management: str, holder: Holder) -> str:
    """Announced when what is shown of one pool or cluster changes."""
    return f"mirror:{management}/{name_of(holder)}"
