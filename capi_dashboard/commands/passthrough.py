"""Django's own commands."""

from argparse import Namespace

from django import db, setup
from django.core.management import execute_from_command_line

from capi_dashboard.commands import instance, startup, stores
from pools.fleet.database_outage import outage_cause

_WRITING = {
    "changepassword",
    "clearsessions",
    "createsuperuser",
    "flush",
    "loaddata",
    "migrate",
    "remove_stale_contenttypes",
}


def run(arguments: Namespace) -> None:
    instance.adopt()
    try:
        if arguments.words[0] in _WRITING and not {"-h", "--help"} & set(arguments.words):
            setup()
            stores.check_database()
        execute_from_command_line(["capi-dashboard", *arguments.words])
    except db.Error as error:
        if not outage_cause(error):
            raise
        raise startup.database_failure(error) from None
