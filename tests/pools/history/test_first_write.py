"""The first history of a large fleet is written in parts."""

from datetime import timedelta
from unittest import mock

import pytest
from django.db import OperationalError

from pools.history import store
from pools.history.models import HistoryEntry, MachineLife
from tests.support.objects import NOW
from tests.support.rolling import Scene
from tests.support.timeline import Worker, gone


def stored():
    entries = HistoryEntry.objects.values_list("key", "kind", "text")
    return sorted(entries), sorted(MachineLife.objects.values_list("name", "gone_at"))


@pytest.mark.parametrize("parts_saved", [1, 3, 5])
def test_a_worker_that_dies_between_parts_loses_and_invents_nothing(db, monkeypatch, parts_saved):
    objects = Scene("MachineDeployment", 12).fleet.objects
    Worker("whole").see(objects).wait(30)
    entries, lives = map(len, stored())

    monkeypatch.setattr(store, "ROWS_AT_ONCE", 4)
    dying = mock.Mock(side_effect=[*[None] * (parts_saved - 1), OperationalError])
    with mock.patch.object(store, "time", mock.Mock(sleep=dying)), pytest.raises(OperationalError):
        Worker().see(objects)
    assert len(stored()[0]) + len(stored()[1]) > entries + lives

    with mock.patch.object(store, "time"):
        Worker(now=NOW + timedelta(minutes=5)).see(objects).wait(30)
    assert (*map(len, stored()), gone()) == (2 * entries, 2 * lives, {})
