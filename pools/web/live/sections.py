"""What a live page declares: its sections, what each depends on, and who may share its rendering."""

from collections.abc import Callable, Collection, Sequence
from enum import Enum
from typing import Any, NamedTuple

from msgspec.structs import replace

from pools.access.cluster_labels import ClusterLabels
from pools.access.principal import Principal
from pools.access.roles import Role, ScopedRole


class Audience(Enum):
    """What readers must have in common to be shown the same thing."""

    SCOPES = "scopes"
    ROLES = "roles"
    PERSON = "person"

    def of(self, principal: Principal) -> Principal:
        """Stands for all such readers. It holds nothing else of them, so nothing else can be drawn.

        It outlives any labels, so it knows of none. Each view of it reads them afresh.
        """
        if self is Audience.PERSON:
            return replace(principal, clusters=ClusterLabels())
        roles = principal.scoped_roles
        if self is Audience.SCOPES:
            roles = tuple(sorted(ScopedRole(Role.VIEWER, scope) for scope in principal.scopes))
        return Principal(id="", name="", source="anonymous", scoped_roles=roles, clusters=ClusterLabels())


class Input(NamedTuple):
    """Something that a section shows."""

    topics: Collection[str]
    """One of them is announced whenever the digest may have changed."""
    digest: object
    """Any value that changes when the section should. It ignores what the reader may not see."""
    exact: bool = True
    """False if the digest can miss a change. Whoever opens the page then gets a new rendering."""


class Section(NamedTuple):
    template: str
    inputs: Sequence[Input]
    context: Callable[[], dict[str, Any]]
    """It is called only if the store has no rendering for these inputs."""
    block: str = "content"
    """The first of several is called `heading`. A template with no blocks is drawn whole."""
    audience: Audience | None = None
    """Set it if more readers can share this section than can share its page."""
