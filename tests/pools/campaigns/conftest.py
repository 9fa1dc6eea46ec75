import pytest

from tests.support.proxy import proxy_before


@pytest.fixture
def estate(transactional_db, api_server, namespace, mirrored, tmp_path):
    from tests.support.campaigning import Estate

    with proxy_before(api_server, tmp_path) as proxy:
        mirror = mirrored("local", proxy)
        yield Estate(api_server, namespace, proxy, mirror)
