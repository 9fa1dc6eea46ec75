from datetime import UTC, datetime, timedelta
from itertools import product

from pools.web.pages import action_buttons
from tests.support.objects import Fleet
from tests.support.people import signed_in
from tests.support.problems import on_call_view, revive
from tests.support.timeline import kill_node, start_deleting
from topology.mirror.recent import Recent
from topology.records import PoolKey


def test_buttons_from_a_kept_status_equal_those_from_a_fresh_one(db, mirrored, monkeypatch):
    fleet, local, seen = Fleet(), mirrored(), set()
    machines = fleet.machines(fleet.control_plane(replicas=3))
    key = PoolKey("default", "kubeadmcontrolplane", "control")
    for change, machine in product((kill_node, revive, start_deleting), machines):
        view = on_call_view(datetime.now(UTC))
        change(machine, view.now - timedelta(hours=1))
        local.load(fleet.objects)
        records = view.pool("local", key).records
        kept = action_buttons.pool_buttons(view, "local", records)
        with monkeypatch.context() as patch:
            patch.setattr(action_buttons, "_judgements", Recent(1))
            assert kept == action_buttons.pool_buttons(view, "local", records)
        seen.add(repr(kept))
    assert len(seen) > 1


def test_a_requester_can_press_what_they_could_propose_but_start_no_campaign(db, mirrored):
    fleet = Fleet()
    fleet.control_plane()
    kill_node(fleet.machines(fleet.deployment())[0], datetime.now(UTC) - timedelta(hours=1))
    mirrored().load(fleet.objects, now=datetime.now(UTC))
    path = "/pools/local/default/machinedeployment/web"
    requester, viewer = signed_in("requester"), signed_in("viewer")

    for offered in ("/actions/new?action=scale&", "/actions/new?action=rollout&", "Replace the machine…"):
        assert offered in requester.get(path).text
        assert offered not in viewer.get(path).text
    cluster = requester.get("/clusters/local/default/shop").text
    assert "/actions/new?action=pause&" in cluster
    assert "/campaigns/new" not in cluster
