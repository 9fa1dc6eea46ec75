import pytest

from tests.support.receiver import receiving, routes_file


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
