"""Django's own commands."""

from argparse import Namespace

from django import db
from django.core.management import execute_from_command_line

from capi_dashboard.commands import instance, startup
from pools.fleet.database_outage import outage_cause


def run(arguments: Namespace) -> None:
    instance.adopt()
    try:
        execute_from_command_line(["capi-dashboard", *arguments.words])
    except db.Error as error:
        if not outage_cause(error):
            raise
        raise startup.database_failure(error) from None
