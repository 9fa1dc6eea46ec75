import sys
from argparse import Namespace
from functools import partial

from capi_dashboard.commands import Failure, instance, startup


def run(arguments: Namespace) -> None:
    instance.adopt()
    startup.django()
    from pools.access.links import create_login_link

    try:
        with startup.using_database():
            say = partial(print, file=sys.stderr)
            path = create_login_link(arguments.name, make_admin=arguments.make_admin, say=say)
    except ValueError as error:
        raise Failure(str(error)) from None
    print(startup.public_origin() + path)
