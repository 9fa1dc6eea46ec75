from datetime import timedelta

from django.apps import apps
from django.utils import timezone

from pools.history import retention
from pools.history.models import HistoryEntry, MachineAlias, MachineLife
from tests.support.rolling import Scene
from tests.support.timeline import Worker, gone


def churn(worker, scene, times, others=()):
    for _ in range(times):
        scene.now = worker.now
        scene.drop(scene.old.pop(0))
        scene.old.append(scene.add())
        worker.see([*scene.fleet.objects, *others], 20)


def test_old_departures_go_and_the_living_stay(db, settings):
    settings.HISTORY_DAYS = 30
    scene, worker = Scene(replicas=2), Worker(now=timezone.now())
    churn(worker.see(scene.fleet.objects), scene, 1)
    churn(worker.commit(worker.now + timedelta(days=31)), scene, 1)

    retention.prune(worker.now)

    assert (list(gone()), MachineLife.objects.count()) == (["workers-1"], 3)
    assert set(MachineAlias.objects.values_list("life__name", flat=True)) == {"workers-1"}
    assert not HistoryEntry.objects.filter(at__lt=worker.now - timedelta(days=30)).exists()

    retention.prune(worker.now + timedelta(days=31))

    assert [model for model in apps.get_app_config("timeline").get_models() if model.objects.exists()] == []


def test_endless_churn_fills_a_fixed_space_and_spares_other_pools(db, monkeypatch):
    monkeypatch.setattr(retention, "MAX_DEPARTED_PER_POOL", 3)
    monkeypatch.setattr(retention, "MAX_ENTRIES_PER_POOL", 12)
    busy, calm, worker = Scene(replicas=2), Scene(replicas=2, namespace="calm"), Worker()
    churn(worker.see(calm.fleet.objects), calm, 1)
    sizes = []
    for _ in range(2):
        churn(worker, busy, 8, calm.fleet.objects)
        retention.prune(worker.now)
        sizes.append([model.objects.count() for model in (MachineLife, HistoryEntry, MachineAlias)])

    assert sizes[0] == sizes[1]
    assert [each.place.namespace for each in gone().values()] == ["calm", *["default"] * 3]

    monkeypatch.setattr(retention, "MAX_DEPARTED", 2)
    monkeypatch.setattr(retention, "MAX_ENTRIES", 5)
    retention.prune(worker.now)
    assert (list(gone()), HistoryEntry.objects.count()) == (["new-13", "new-14"], 5)
