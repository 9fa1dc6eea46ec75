import threading

from pools.history import background_writer
from pools.history.machines.recorder import TimelineWriter
from pools.history.machines.rows import Remembered, TimelineRows
from tests.support.objects import NOW
from tests.support.waiting import wait_for


def test_rows_outlast_a_handover_during_a_database_outage(monkeypatch):
    monkeypatch.setattr(background_writer, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(background_writer, "STOP_SECONDS", 0.05)
    back, saved = threading.Event(), []

    def save(batch):
        assert back.is_set(), "the database is away"
        saved.append(batch.until)

    writer = TimelineWriter("local")
    writer.load, writer.save = Remembered, save
    writer.start()
    writer.hand_over(TimelineRows(until=NOW))
    writer.stop()
    back.set()

    assert wait_for(lambda: saved) == [NOW]
