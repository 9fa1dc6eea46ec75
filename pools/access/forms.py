from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib.auth.models import User

from pools.access.models import Token
from pools.access.principal import Principal
from pools.access.roles import Role, Scope
from pools.access.tokens import check_name

ROLES = {
    Role.VIEWER: "read",
    Role.REQUESTER: "also propose actions, for others to approve",
    Role.ON_CALL: "also act on machines, scale up and pause a rollout",
    Role.OPERATOR: "all actions",
    Role.ADMIN: "also manage access",
}


class ScopedRoleForm(forms.Form):
    """A role and a scope, which may be no wider than what the admin administers."""

    role = forms.ChoiceField(choices=[(role.label, f"{role}: {may}") for role, may in ROLES.items()])
    scope = forms.CharField(
        required=False,
        max_length=320,
        widget=forms.TextInput({"list": "scopes", "placeholder": "everything", "autocomplete": "off"}),
        help_text="A management cluster (prod), or one of its namespaces (prod/team-a). Empty means all.",
    )
    selector = forms.CharField(
        label="Only clusters labelled",
        required=False,
        widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}),
        help_text="A selector on each Cluster's own labels, such as team=ml. Empty means all in the scope.",
    )

    def __init__(
        self, admin: Principal, data: Any = None, read_scope: Callable[[str], Scope] = Scope.parse
    ) -> None:
        own = min(scoped_role.scope for scoped_role in admin.scoped_roles if scoped_role.role is Role.ADMIN)
        initial = {"scope": str(own.place) if own.management else "", "selector": own.selector}
        super().__init__(data, initial=initial, label_suffix="")
        self.admin = admin
        self._read_scope = read_scope

    def clean_scope(self) -> Scope:
        try:
            return self._read_scope(self.cleaned_data["scope"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean(self) -> dict[str, Any]:
        """Leaves the selector in `scope`."""
        data = self.cleaned_data
        if "scope" not in data or "selector" not in data:
            return data
        try:
            scope = data["scope"] = data["scope"].selecting(data["selector"])
        except ValueError as error:
            self.add_error("selector", str(error))
            return data
        if not self.admin.administers(scope):
            own = (each.scope for each in self.admin.scoped_roles if each.role is Role.ADMIN)
            near = " or ".join(
                each.selector for each in own if each.reaches(scope.management, scope.namespace)
            )
            advice = f" The selector must include your own: {near}." if near else ""
            self.add_error("selector" if near else "scope", f"You are not an admin of {scope}.{advice}")
        return data


class GrantForm(ScopedRoleForm):
    holder = forms.ChoiceField(label="Grant to", choices=[("user", "Account"), ("group", "Group")])
    name = forms.CharField(
        max_length=255, help_text="Of the account, or of the group at your identity provider."
    )
    field_order = ["holder", "name"]

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        if data.get("holder") == "user" and "name" in data:
            data["user"] = User.objects.filter(username__iexact=data["name"]).first()
            if data["user"] is None:
                self.add_error(
                    "name", "No account has that name. With single sign-on, it is made at first sign-in."
                )
        return data


class TokenForm(ScopedRoleForm):
    name = forms.CharField(max_length=100, help_text="Shown in the activity log.")
    days = forms.IntegerField(
        label="Expires in days",
        required=False,
        initial=90,
        min_value=1,
        max_value=3650,
        help_text="Empty means never.",
    )
    may_approve = forms.BooleanField(
        required=False,
        help_text="Lets it approve the proposals and campaigns of people other than you, within its role.",
    )
    field_order = ["name"]

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        try:
            check_name(name)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        # A token's name identifies it in the log and to RBAC. An admin may reuse a name in scope, to rotate a
        # token.
        if not all(self.admin.administers(token.scope) for token in Token.objects.filter(name=name)):
            raise forms.ValidationError("That name is not available. Choose another.")
        return name


class AccountForm(forms.Form):
    name = forms.CharField(max_length=150, label_suffix="", help_text="You get a one-time link to pass on.")
