"""One-time sign-in links, for the first admin, invitations and password resets."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from pools.access.accounts import create_account
from pools.access.digests import digest_of, new_secret
from pools.access.models import Grant, LoginLink
from pools.access.roles import Role

LIFETIME = timedelta(hours=24)


@transaction.atomic
def create_login_link(name: str = "admin") -> str:
    """The path of a sign-in link for a fleet-wide admin, who is created, enabled or promoted as needed.

    Raises ValueError for a bad name. Only for the command line, whose user can already edit the database.
    """
    user = User.objects.filter(username__iexact=name).first() or create_account(name)
    User.objects.filter(pk=user.pk).update(is_active=True)
    admin_grant = {"user": user, "role": Role.ADMIN.label, "management": "", "namespace": ""}
    if not Grant.objects.filter(**admin_grant).exists():
        Grant.objects.create(**admin_grant)
    return link_for(user)


def link_for(user: User, *, sets_password: bool = False) -> str:
    """The path of a new link that signs this account in with the roles it already has."""
    now = timezone.now()
    LoginLink.objects.filter(expires_at__lte=now).delete()
    secret = new_secret()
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
