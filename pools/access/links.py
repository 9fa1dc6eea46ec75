"""One-time sign-in links, for the first admin, invitations and password resets."""

import logging
from collections.abc import Callable
from datetime import timedelta
from difflib import get_close_matches

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.urls import reverse
from django.utils import timezone

from pools.access.accounts import admin_groups, create_account, fleet_admins
from pools.access.digests import digest_of, new_secret
from pools.access.models import Grant, LoginLink
from pools.access.roles import Role

LIFETIME = timedelta(hours=24)
FIRST_ADMIN = "admin"
# Any number will do that no other lock uses.
_FIRST_ADMIN_LOCK = 0xCA92

logger = logging.getLogger(__name__)


@transaction.atomic
def create_login_link(
    name: str = FIRST_ADMIN, *, make_admin: bool = False, say: Callable[[str], None] = logger.info
) -> str:
    """The path of a sign-in link. Only for the command line, whose user can already edit the database.

    The account is made, enabled or promoted only with `make_admin`, or to be the first admin. `say` is told
    of that. Raises ValueError for a name that is bad, unknown or disabled.
    """
    if connection.vendor == "postgresql":
        # Servers that start together would each make the first admin. SQLite has one writer anyway.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_FIRST_ADMIN_LOCK])
    user = User.objects.filter(username__iexact=name).first()
    may_be_first = name.lower() == FIRST_ADMIN or not User.objects.exists()
    if make_admin or (may_be_first and _nobody_administers()):
        user = _promoted(user or create_account(name))
        say(f"The account {user.username} is now enabled, and an admin of everything.")
    elif user is None:
        close = get_close_matches(name, User.objects.values_list("username", flat=True), n=1)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise ValueError(
            f"No account is named {name}.{guess} To make it, as an admin of everything, add --make-admin."
        )
    elif not user.is_active:
        raise ValueError(
            f"The account {user.username} is disabled. An admin can enable it on People and tokens. "
            "To enable it as an admin of everything, add --make-admin."
        )
    elif user not in fleet_admins():
        say(f"{user.username} keeps the roles that it has. For an admin of everything, add --make-admin.")
    return link_for(user)


def link_at_start() -> str:
    """The path of a link for `admin`, or "" if a server should not print one.

    A server's output is often kept, so it holds a link only while no admin has another way to sign in.
    """
    if _nobody_administers():
        return create_login_link()
    admins = fleet_admins()
    first = next((each for each in admins if each.username == FIRST_ADMIN), None)
    if first is None:
        return ""
    has_a_way_in = first.has_usable_password() or hasattr(first, "membership")
    is_needed = admins == {first} and not has_a_way_in and not _a_group_administers()
    return link_for(first) if is_needed or settings.SIMULATED else ""


def _nobody_administers() -> bool:
    return not fleet_admins() and not _a_group_administers()


def _a_group_administers() -> bool:
    """Also before any member has signed in, when we know of no admin yet."""
    return bool(settings.OIDC_ISSUER and admin_groups())


def _promoted(user: User) -> User:
    User.objects.filter(pk=user.pk).update(is_active=True)
    admin_grant = {"user": user, "role": Role.ADMIN.label, "management": "", "namespace": ""}
    if not Grant.objects.filter(**admin_grant).exists():
        Grant.objects.create(**admin_grant)
    return user


def link_for(user: User, *, sets_password: bool = False, secret: str = "") -> str:
    """The path of a new link that signs this account in with the roles it already has."""
    now = timezone.now()
    LoginLink.objects.filter(expires_at__lte=now).delete()
    secret = secret or new_secret()
    LoginLink.objects.create(
        user=user, digest=digest_of(secret), expires_at=now + LIFETIME, sets_password=sets_password
    )
    return reverse("login-link", args=[secret])


def find_link(secret: str) -> LoginLink | None:
    usable = LoginLink.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    return usable.select_related("user").filter(digest=digest_of(secret)).first()


def spend_link(link: LoginLink) -> bool:
    """Uses up a link. If two requests race for it, only the one that deletes the row signs in."""
    deleted, _ = LoginLink.objects.filter(pk=link.pk).delete()
    return deleted > 0
