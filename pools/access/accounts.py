"""Creates accounts, and ensures that at least one admin always remains."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from pools.access.models import Grant
from pools.access.principal import last_known_principal
from pools.access.roles import Role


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
        had_one = _has_fleet_admin()
        yield
        if had_one and not _has_fleet_admin():
            raise LastAdmin("That would leave no admin of everything. Make someone else one first.")


def _has_fleet_admin() -> bool:
    users = User.objects.filter(is_active=True).select_related("membership")
    if users.filter(grants__role=Role.ADMIN.label, grants__management="").exists():
        return True
    return any(last_known_principal(user).is_fleet_admin for user in users.filter(membership__isnull=False))
