from argparse import Namespace

from capi_dashboard.commands import Failure, instance, startup


def run(arguments: Namespace) -> None:
    instance.adopt()
    startup.django()
    print(new_link(arguments.name))


def new_link(name: str = "admin") -> str:
    from pools.access.links import create_login_link

    try:
        with startup.using_database():
            return startup.public_origin() + create_login_link(name)
    except ValueError as error:
        raise Failure(str(error)) from None
