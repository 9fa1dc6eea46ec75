"""Fixtures of the browser tests."""

import pytest

from tests.support.browser_tables import LargePool


@pytest.fixture
def operator(page, dashboard):
    dashboard.sign_in(page)
    return page


@pytest.fixture
def large_pool(dashboard):
    pool = LargePool(dashboard)
    pool.restore()
    yield pool
    pool.restore()
