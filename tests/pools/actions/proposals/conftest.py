import pytest

from tests.support.people import bearer


@pytest.fixture(autouse=True)
def route(settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-delivered"


@pytest.fixture
def dana(scene):
    return bearer("requester", name="dana")


@pytest.fixture
def omar(scene):
    return bearer("operator", name="omar", may_approve=True)
