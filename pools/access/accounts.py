"""Creates accounts, and ensures that at least one admin always remains."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from pools.access.models import Grant
from pools.access.principal import configured_group_roles
from pools.access.roles import Role, ScopedRole


class LastAdmin(Exception):
    """The change would leave nobody able to manage access."""


def create_account(name: str) -> User:
    """A local account with no password and no role. Raises ValueError for a bad or taken name."""
    user = User(username=name)
    user.set_unusable_password()
    try:
        user.clean_fields()
    except ValidationError:
        raise ValueError("An account's name is 1 to 150 letters, digits or the signs . @ + - _") from None
    if User.objects.filter(username__iexact=name).exists():
        raise ValueError(f"There is already an account named {name}.")
    user.save()
    return user


@contextmanager
def keeping_an_admin() -> Iterator[None]:
    """Undo the enclosed change, and raise LastAdmin, if it takes away the last admin of everything."""
    with transaction.atomic():
        # Without the lock, two admins could each remove the other and both pass the check.
        list(Grant.objects.select_for_update().filter(role=Role.ADMIN.label).order_by("pk"))
        had_one = bool(fleet_admins())
        yield
        if had_one and not fleet_admins():
            raise LastAdmin("That would leave no admin of everything. Make someone else one first.")


def fleet_admins() -> set[User]:
    """Someone whose groups have expired still counts, since they need only sign in."""
    users, groups = User.objects.filter(is_active=True).select_related("membership"), admin_groups()
    members = users.filter(membership__isnull=False) if groups else []
    return {
        *users.filter(grants__role=Role.ADMIN.label, grants__management=""),
        *(user for user in members if groups.intersection(user.membership.groups)),  # type: ignore[attr-defined]
    }


def admin_groups() -> set[str]:
    """The identity provider's groups whose members are admins of everything."""
    granted = Grant.objects.filter(user=None, role=Role.ADMIN.label, management="")
    configured = (group for group, held in configured_group_roles() if held == ScopedRole(Role.ADMIN))
    return {*granted.values_list("group", flat=True), *configured}
