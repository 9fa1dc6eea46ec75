from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from pools.access.roles import Role, Scope, ScopedRole

# With a selector, `management` starts with this, as no management cluster's name can. So a release that knows
# no selectors finds nothing in the row's scope, where it would otherwise find the whole namespace.
_SELECTING = "labels:"


def scope_columns(scope: Scope) -> dict[str, str]:
    management = _SELECTING + scope.management if scope.selector else scope.management
    return {"management": management, "namespace": scope.namespace, "selector": scope.selector}


def stored_scope(management: str, namespace: str, selector: str) -> Scope:
    return Scope(management.removeprefix(_SELECTING) if selector else management, namespace, selector)


class RoleInScope(models.Model):
    """A row that gives a role in a scope. Write the scope with `scope_columns`, and read it as `scope`."""

    role: "models.CharField[str, str]" = models.CharField(max_length=16)
    management: "models.CharField[str, str]" = models.CharField(max_length=260, blank=True)
    namespace: "models.CharField[str, str]" = models.CharField(max_length=63, blank=True)
    selector: "models.TextField[str, str]" = models.TextField(blank=True, default="", db_default="")
    created_by: "models.CharField[str, str]" = models.CharField(max_length=150, blank=True)
    created_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    @property
    def scope(self) -> Scope:
        return stored_scope(self.management, self.namespace, self.selector)

    @property
    def scoped_role(self) -> ScopedRole:
        return ScopedRole(Role.parse(self.role), self.scope)


class Grant(RoleInScope):
    """A role for one account, or for everyone in one of the identity provider's groups."""

    user: "models.ForeignKey[User | None, User | None]" = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="grants"
    )
    group: "models.CharField[str, str]" = models.CharField(max_length=255, blank=True)

    class Meta:
        indexes = [models.Index(fields=["group"])]
        constraints = [
            models.CheckConstraint(
                name="grant_to_user_or_group",
                condition=models.Q(user__isnull=False, group="")
                | (models.Q(user__isnull=True) & ~models.Q(group="")),
            )
        ]

    def __str__(self) -> str:
        holder = self.user.username if self.user else f"group {self.group}"
        return f"{self.role} on {self.scope} for {holder}"


class Token(RoleInScope):
    """A bearer token. Only its digest is kept."""

    name: "models.CharField[str, str]" = models.CharField(max_length=100)
    digest: "models.CharField[str, str]" = models.CharField(max_length=64, unique=True)
    expires_at: "models.DateTimeField[datetime | None, datetime | None]" = models.DateTimeField(null=True)
    revoked_at: "models.DateTimeField[datetime | None, datetime | None]" = models.DateTimeField(null=True)
    last_used_at: "models.DateTimeField[datetime | None, datetime | None]" = models.DateTimeField(null=True)
    ending: "models.CharField[str, str]" = models.CharField(max_length=4, blank=True, db_default="")
    """The secret's last characters, which tell tokens of one name apart."""
    maker_id: "models.CharField[str, str]" = models.CharField(max_length=64, blank=True, db_default="")
    """Its maker's `Principal.id`. `created_by` is a name, which single sign-on can change."""
    may_approve: "models.BooleanField[bool, bool]" = models.BooleanField(default=False, db_default=False)

    def __str__(self) -> str:
        return f"token {self.name} ({self.role} on {self.scope})"

    @property
    def state(self) -> str:
        """An active token may still be suspended: see `why_suspended`."""
        if self.revoked_at:
            return "revoked"
        if self.expires_at and self.expires_at <= timezone.now():
            return "expired"
        return "active"


class KnownCluster(models.Model):
    """A Cluster's own labels as last seen. The row stays when the Cluster goes, since its past does."""

    management: "models.CharField[str, str]" = models.CharField(max_length=253)
    uid: "models.CharField[str, str]" = models.CharField(max_length=64)
    namespace: "models.CharField[str, str]" = models.CharField(max_length=253)
    name: "models.CharField[str, str]" = models.CharField(max_length=253)
    labels: "models.TextField[str, str]" = models.TextField()  # JSON
    created_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField()
    """Its creationTimestamp, or when we first saw it if that is earlier."""
    gone_at: "models.DateTimeField[datetime | None, datetime | None]" = models.DateTimeField(null=True)
    """When we first saw that it was gone, or that another Cluster had its name."""
    observed_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField()
    """When the row last changed. An earlier observation does not overwrite it."""
    stamp: "models.IntegerField[int, int]" = models.IntegerField()
    """Random, and new at each change, so that a process can tell that its copy is out of date."""

    # Other tables have only a Cluster's name, or this digest of it. The times say which rows are about it.
    history_id: "models.BigIntegerField[int, int]" = models.BigIntegerField(db_index=True)
    since: "models.DateTimeField[datetime, datetime]" = models.DateTimeField()
    clear_since: "models.DateTimeField[datetime, datetime]" = models.DateTimeField()
    """From then on, no ending that is recorded can be that of an earlier Cluster of its name."""
    until: "models.DateTimeField[datetime | None, datetime | None]" = models.DateTimeField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["management", "uid"], name="one_row_for_a_cluster"),)
        indexes = (
            models.Index(
                fields=["management", "namespace", "name", "since", "until"], name="turns_at_a_name"
            ),
        )

    def __str__(self) -> str:
        return f"{self.management}/{self.namespace}/{self.name}"

    def turn(self) -> tuple[bool, datetime]:
        """Orders those that have had one name. The one that lives comes last."""
        return self.gone_at is None, self.gone_at or self.created_at


class LoginLink(models.Model):
    """A way to sign in once without a password. Using it deletes the row."""

    user: "models.ForeignKey[User, User]" = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    digest: "models.CharField[str, str]" = models.CharField(max_length=64, unique=True)
    expires_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField()
    sets_password: "models.BooleanField[bool, bool]" = models.BooleanField(default=False, db_default=False)
    """True for an invitation or a reset, whose holder has no other way to sign in again."""

    def __str__(self) -> str:
        return f"sign-in link for {self.user}"


class SentForm(models.Model):
    """A form that has taken effect, and must not do so again."""

    digest: "models.CharField[str, str]" = models.CharField(max_length=64, unique=True)
    sent_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"form sent at {self.sent_at}"


class SentSignIn(models.Model):
    """A form that signs someone in, for as long as a repeat of it gets the same session."""

    digest: "models.CharField[str, str]" = models.CharField(max_length=64, unique=True)
    sent_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(default=timezone.now)
    session_key: "models.CharField[str, str]" = models.CharField(max_length=40, blank=True)
    """Empty while the first request is at work."""
    location: "models.TextField[str, str]" = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"sign-in sent at {self.sent_at}"


class Membership(models.Model):
    """The groups named by the identity provider at the last sign-in. Local accounts have no row."""

    user: "models.OneToOneField[User, User]" = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE)
    groups: "models.JSONField[list[str], list[str]]" = models.JSONField(default=list)
    confirmed_at: "models.DateTimeField[datetime | None, datetime | None]" = models.DateTimeField(
        null=True, default=timezone.now
    )
    """Not the account's `last_login`, which a sign-in link also sets without asking the provider."""

    def __str__(self) -> str:
        return f"groups of {self.user}"

    @property
    def trusted_until(self) -> datetime:
        """The provider tells us of no removal, so its word lasts only as long as a sign-in does."""
        if self.confirmed_at is None:
            return self.user.date_joined
        return self.confirmed_at + timedelta(hours=settings.SESSION_HOURS)

    @property
    def has_expired(self) -> bool:
        return self.trusted_until <= timezone.now()


class KeptForm(models.Model):
    """What someone sent in a form, or its answer, so that they can go back to it."""

    owner_id: "models.CharField[str, str]" = models.CharField(max_length=64)
    key: "models.CharField[str, str]" = models.CharField(max_length=32)
    packed: "models.Field[bytes, bytes]" = models.BinaryField()
    kept_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(
        default=timezone.now, db_index=True
    )

    class Meta:
        constraints = (models.UniqueConstraint(fields=["owner_id", "key"], name="one_kept_form_for_a_key"),)

    def __str__(self) -> str:
        return f"form kept at {self.kept_at}"
