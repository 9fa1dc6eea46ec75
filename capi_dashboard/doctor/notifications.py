"""Checks of the routes of notifications, and their test messages."""

from collections.abc import Iterator
from uuid import uuid4

from django.conf import settings
from django.utils import timezone

from capi_dashboard.doctor.results import Result
from pools.fleet.connections import management_names
from pools.notifications.messages import Notification, delivery_of, send_together
from pools.notifications.routes import NotificationRoute, all_routes
from pools.status.wording import counted, listed


def routes() -> Iterator[Result]:
    if not (found := all_routes()):
        return
    names = listed([each.name for each in found], most=10)
    yield Result(
        "ok", f"Notifications have {counted(len(found), 'route')}: {names}. Try them with --send-test."
    )
    if not settings.PUBLIC_URL:
        yield Result("warn", "Notifications have no links.", "Set CAPI_DASHBOARD_PUBLIC_URL.")
    known = management_names()
    for route in found:
        if set(route.managements) - set(known):
            message = f"The route {route.name} names a management cluster that is not shown here."
            yield Result("warn", message, f"Choose from: {', '.join(known)}.")
        if route.pager and not route.pager.resolves:
            message = (
                f"The route {route.name} opens incidents, but Apprise cannot resolve them on its service."
            )
            yield Result(
                "warn", message, "Resolve each by hand, or have the service close them after a time."
            )
        if not route.events:
            message = f"The route {route.name} is sent nothing, since none of its events opens an incident."
            yield Result("warn", message, "Add `problem` to its `events`.")


def send_tests(name: str) -> Iterator[Result]:
    """To the route of this name, or to all. It goes past the outbox, so it needs no worker."""
    found = all_routes()
    chosen = [each for each in found if name in ("", each.name)]
    if not found:
        yield Result("fail", "There is no route to test.", "Set CAPI_DASHBOARD_NOTIFICATION_ROUTES.")
    elif not chosen:
        yield Result("fail", "No route has that name.", f"Choose from: {', '.join(e.name for e in found)}.")
    yield from map(_send_test, chosen)


def _send_test(route: NotificationRoute) -> Result:
    test = Notification(
        key=f"test:{uuid4().hex}",
        event="test",
        level="notice",
        management="",
        namespace="",
        text=f"This is a test of the route {route.name}, from capi-dashboard doctor.",
        path="",
        data={},
        at=timezone.now(),
    )
    if failure := send_together(route, [delivery_of(test, route)]):
        fix = "Check the route's URL, and any proxy between here and there."
        return Result("fail", f"The test did not reach {route.name}. {failure.message}", fix)
    by_hand = " Resolve its incident by hand." if route.pager else ""
    return Result("ok", f"The route {route.name} took a test message.{by_hand}")
