"""Every live route can be followed by a stream, and tells its reader nothing of other tenants."""

from pools.access.principal import principal_of_user
from pools.web.live.regions import check_region, pack
from tests.support.people import signed_in
from tests.support.routes import ROUTES


def test_a_stream_sees_each_region_as_a_poll_does_and_no_other_tenant_moves_it(add_tenant):
    home = add_tenant("home")
    client = signed_in("operator", home.scope)
    reader = principal_of_user(client.user)

    def polled(path):
        return client.get(path, headers={"X-Revision": "none"}).get("X-Revision", "").partition(".")[0]

    paths = [home.fill(each.path) for each in ROUTES if each.method == "GET" and not each.is_api]
    # The upgrade report's version follows the clock.
    states = {path: state for path in paths if "/rollouts/upgrade" not in path and (state := polled(path))}
    assert {"/", "/activity", "/timeline", "/problems", "/rollouts"} <= states.keys()
    add_tenant("neighbour")
    add_tenant("namesake")

    seen = {path: check_region(path, reader)[0] for path in states}
    assert {path: content.revision.state for path, content in seen.items()} == states
    assert all(pack(content).html for content in seen.values() if content.shared)
