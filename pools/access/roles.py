"""Roles, and the parts of the fleet to which they can be granted."""

import re
from enum import IntEnum

import msgspec

MANAGEMENT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,252}")
NAMESPACE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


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


class Scope(msgspec.Struct, frozen=True, order=True):
    """Everything, one management cluster, or one namespace of it. An empty field means all."""

    management: str = ""
    namespace: str = ""

    @classmethod
    def parse(cls, text: "str | Scope | None") -> "Scope":
        if isinstance(text, Scope):
            return text
        if not text:
            return cls()
        management, slash, namespace = text.partition("/")
        if not MANAGEMENT_NAME.fullmatch(management) or (slash and not NAMESPACE_NAME.fullmatch(namespace)):
            raise ValueError(
                f"Scope {text!r} must be MANAGEMENT or MANAGEMENT/NAMESPACE, such as prod/team-a."
            )
        return cls(management, namespace)

    def contains(self, management: str, namespace: str) -> bool:
        return self.management in ("", management) and self.namespace in ("", namespace)

    def __str__(self) -> str:
        if self.namespace:
            return f"{self.management}/{self.namespace}"
        return self.management or "everything"


EVERYTHING = Scope()


class ScopedRole(msgspec.Struct, frozen=True, order=True):
    """A role in a scope, from any source."""

    role: Role
    scope: Scope = EVERYTHING


def parse_group_role(entry: str) -> tuple[str, ScopedRole]:
    """Read `GROUP=ROLE[@SCOPE]`. The group may itself hold `=` and `@`, as LDAP names and addresses do."""
    group, _, scoped_role = entry.rpartition("=")
    role, at, scope = scoped_role.partition("@")
    if not group or (at and not scope):
        raise ValueError(f"{entry!r} must be GROUP=ROLE or GROUP=ROLE@MANAGEMENT[/NAMESPACE].")
    return group, ScopedRole(Role.parse(role), Scope.parse(scope))
