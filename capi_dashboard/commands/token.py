import sys
from argparse import Namespace
from datetime import UTC, datetime, timedelta

from capi_dashboard.commands import Failure, instance, startup
from capi_dashboard.config import parsers
from pools.access.roles import Role


def run(arguments: Namespace) -> None:
    expires_at = None if arguments.days is None else datetime.now(UTC) + _days(arguments.days)
    if arguments.scope == "":
        raise Failure("--scope was given an empty value. Leave it out for a token that sees everything.")
    if not all(map(str.strip, arguments.selector)):
        raise Failure(
            "--selector was given an empty value. Leave it out for a token that sees every cluster."
        )
    instance.adopt()
    startup.django()
    from pools.access.tokens import CANNOT_APPROVE, create_token
    from pools.fleet.scopes import read_scope, warnings_for_the_owner

    try:
        scope = read_scope(arguments.scope).selecting(",".join(arguments.selector))
        with startup.using_database():
            secret = create_token(
                arguments.name,
                arguments.role,
                scope,
                expires_at=expires_at,
                may_approve=arguments.may_approve,
            )
    except ValueError as error:
        raise Failure(str(error)) from None
    print(secret)
    if arguments.may_approve and Role.parse(arguments.role) < Role.ON_CALL:
        print(f"Warning: {CANNOT_APPROVE}", file=sys.stderr)
    for warning in warnings_for_the_owner({scope}).values():
        print(f"Warning: {warning}", file=sys.stderr)


def _days(text: str) -> timedelta:
    try:
        return timedelta(days=parsers.integer(1, 3650)(text))
    except ValueError as error:
        raise Failure(f"--days {error}.") from None
