from datetime import UTC, datetime, timedelta
from itertools import product

from pools.web.pages import action_buttons
from tests.support.objects import Fleet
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
