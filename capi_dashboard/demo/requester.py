"""A member of one of the two teams that share the namespace `ci`, with a proposal that waits."""

import logging

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from capi_dashboard.demo.fleet import SHARED_NAMESPACE
from capi_dashboard.demo.run import MANAGEMENT
from pools.access.accounts import create_account
from pools.access.links import link_for
from pools.access.models import Grant, scope_columns
from pools.access.principal import principal_of_user
from pools.access.roles import Role, Scope
from pools.actions.models import Via
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.actions.proposals.asking import propose
from pools.fleet.errors import DomainError
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history

log = logging.getLogger(__name__)

NAME = "quinn"
SCOPE = Scope(MANAGEMENT, SHARED_NAMESPACE).selecting("team=qa")


def set_up(pool: str) -> str:
    """Proposes two more machines for the team's `pool`. Gives a sign-in link's path, or "" if disabled."""
    user = _account()
    if not user.is_active:
        return ""
    if not settings.READ_ONLY:
        view = FleetView(principal_of_user(user))
        request = parse_request("scale", MANAGEMENT, SHARED_NAMESPACE, "machinepool", [pool], {"replicas": 3})
        try:
            preview = create_preview(view, request, recipe_history)
            propose(view.principal, preview, "The nightly builds now run until noon", "", Via.CLUSTER)
        except DomainError as error:  # The account's role may have been changed.
            log.warning("%s has no proposal waiting: %s", NAME, error)
    return link_for(user)


@transaction.atomic
def _account() -> User:
    """Accounts outlast a run, and one that is there keeps whatever roles it has been given."""
    if user := User.objects.filter(username__iexact=NAME).first():
        return user
    user = create_account(NAME)
    Grant.objects.create(user=user, role=Role.REQUESTER.label, **scope_columns(SCOPE))
    return user
