from datetime import timedelta

import pytest
from django.utils import timezone

from pools.notifications import delivery, sending
from tests.support.receiver import receiving, routes_file


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """No pass or request runs out of time, and a route rests until the test moves its clock."""
    monkeypatch.setattr(delivery, "RUN_SECONDS", 60)
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(delivery, "PACE", timedelta(hours=1))


@pytest.fixture
def stop_the_clock(monkeypatch):
    """Call it so that no retry falls due during a pass. It returns the time."""

    def stop():
        now = timezone.now()
        monkeypatch.setattr(timezone, "now", lambda: now)
        return now

    return stop


@pytest.fixture
def hooks(db, settings):
    settings.PUBLIC_URL = "https://capi.example"
    with receiving() as server:
        yield server


@pytest.fixture
def route(hooks, settings, tmp_path):
    """Adds a route. With no format given it posts JSON to /NAME."""
    routes = []

    def add(name, **fields):
        target = {} if fields.keys() & {"slack", "apprise"} else {"json": f"{hooks.url}/{name}"}
        routes.append({"name": name, **target, **fields})
        settings.NOTIFICATION_ROUTES = routes_file(tmp_path, *routes)

    return add
