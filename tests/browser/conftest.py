"""Fixtures of the browser tests."""

import pytest


@pytest.fixture
def operator(page, dashboard):
    dashboard.sign_in(page)
    return page
