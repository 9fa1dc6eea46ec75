"""Roles, and the parts of the fleet to which they can be granted."""

import re
from enum import IntEnum

import msgspec

from pools.access.selector import read_selector

MANAGEMENT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,252}")
NAMESPACE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
# A selector holds commas and equals signs, so in a list of groups' roles it goes in braces.
BRACED_SELECTOR = re.compile(r"\{([^{}]*)\}(?=\s*(?:[,;\n]|$))")


class Role(IntEnum):
    """Each role may do all that the ones before it may."""

    # Stored plans hold these numbers, so those from on-call up cannot change. A role of 0 would be false.
    VIEWER = -1
    REQUESTER = 1
    ON_CALL = 2
    OPERATOR = 3
    ADMIN = 4

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")

    def __str__(self) -> str:
        return self.label

    @classmethod
    def parse(cls, text: "str | Role") -> "Role":
        for role in cls:
            if text in (role, role.label):
                return role
        raise ValueError(f"Unknown role {text!r}. Choose from: {', '.join(map(str, cls))}.")


# What is left of a group's role when the last equals sign was a selector's.
_UNREAD_SELECTOR = re.compile(rf"=({'|'.join(map(str, Role))})(@[^=,]*)?\s*[{{\[]")


class Scope(msgspec.Struct, frozen=True, order=True):
    """Everything, one management cluster, or one namespace of it. An empty field means all.

    With a selector, it is only the Clusters there whose own labels match, and what belongs to them.
    """

    management: str = ""
    namespace: str = ""
    selector: str = ""

    @classmethod
    def parse(cls, text: "str | Scope | None") -> "Scope":
        if isinstance(text, Scope):
            return text
        if not text:
            return cls()
        management, slash, namespace = text.partition("/")
        if not MANAGEMENT_NAME.fullmatch(management) or (slash and not NAMESPACE_NAME.fullmatch(namespace)):
            hint = " A selector is given separately." if "=" in text else ""
            raise ValueError(
                f"Scope {text!r} must be MANAGEMENT or MANAGEMENT/NAMESPACE, such as prod/team-a.{hint}"
            )
        return cls(management, namespace)

    def selecting(self, text: str) -> "Scope":
        """The same place, with this selector. Only blank text means none. Raises ValueError."""
        try:
            selector = read_selector(text)
        except ValueError as error:
            raise ValueError(f"The selector cannot be read: {error}") from None
        if text.strip() and not selector:
            raise ValueError("The selector is empty. Leave it out, or name a label, as in team=ml.")
        return Scope(self.management, self.namespace, selector.text)

    @property
    def place(self) -> "Scope":
        """Without its selector."""
        return Scope(self.management, self.namespace)

    def reaches(self, management: str, namespace: str) -> bool:
        """Whether its place holds that one. Its selector may still leave out every Cluster there."""
        return self.management in ("", management) and self.namespace in ("", namespace)

    def selects(self, labels: dict[str, str] | None) -> bool:
        """None stands for no Cluster, which not even a negative selector matches."""
        return not self.selector or (labels is not None and read_selector(self.selector).matches(labels))

    def covers(self, other: "Scope") -> bool:
        """Whether it holds all that `other` does, however Clusters are labelled."""
        mine, theirs = read_selector(self.selector), read_selector(other.selector)
        return self.reaches(other.management, other.namespace) and mine.covers(theirs)

    def __str__(self) -> str:
        place = f"{self.management}/{self.namespace}" if self.namespace else self.management
        if self.selector:
            return f"clusters with {self.selector}" + (f" in {place}" if place else "")
        return place or "everything"


EVERYTHING = Scope()


class ScopedRole(msgspec.Struct, frozen=True, order=True):
    """A role in a scope, from any source."""

    role: Role
    scope: Scope = EVERYTHING


def parse_group_role(entry: str) -> tuple[str, ScopedRole]:
    """Read `GROUP=ROLE[@SCOPE][{SELECTOR}]`. The group may hold `=` and `@`, as an LDAP name does."""
    braced = next((each for each in BRACED_SELECTOR.finditer(entry) if each.end() == len(entry)), None)
    group, _, scoped_role = (entry[: braced.start()].rstrip() if braced else entry).rpartition("=")
    role, at, scope = scoped_role.partition("@")
    if not group or (at and not scope):
        raise ValueError(f"{entry!r} must be GROUP=ROLE or GROUP=ROLE@MANAGEMENT[/NAMESPACE].")
    if _UNREAD_SELECTOR.search(group):
        raise ValueError(f"{entry!r} must end with its selector in braces, as in ml=viewer@prod{{team=ml}}.")
    if braced and not braced[1].strip():
        raise ValueError(f"{entry!r} has no selector between its braces.")
    return group, ScopedRole(Role.parse(role), Scope.parse(scope).selecting(braced[1] if braced else ""))
