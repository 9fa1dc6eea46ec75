import os
import signal
import sys
import time

from capi_dashboard.commands import heartbeat
from capi_dashboard.commands.children import Child
from capi_dashboard.local.process import Process
from tests.support.serving import frozen, processes
from tests.support.waiting import wait_for


def test_a_child_that_keeps_dying_is_restarted_less_and_less_often():
    origin, second, starts = time.monotonic(), 0, []

    def start():
        starts.append(second)
        process = Process(["false"])
        wait_for(lambda: not process.running)
        return process

    child = Child("worker", start)
    for second in range(110):
        child.revive(origin + second)
    child.process.stop()
    assert starts == [0, 1, 4, 9, 18, 35, 66, 97]


def test_a_child_that_misses_some_checks_is_left_alone():
    replies = iter([*[False] * 11, True, *[False] * 11])
    child = Child("web", lambda: Process(["sleep", "600"]), answers=lambda: next(replies))
    for _ in range(23):
        child.check()
    assert child.process.running
    child.process.stop()


def test_a_frozen_worker_is_replaced():
    program = "import time, capi_dashboard.commands.heartbeat as h; h.send_while(lambda: 1); time.sleep(600)"
    with heartbeat.listening() as (variables, beats):
        child = Child(
            "worker",
            lambda: Process([sys.executable, "-c", program], env=os.environ | variables),
            answers=beats,
        )
        frozen = child.process
        wait_for(beats)
        os.kill(frozen.pid, signal.SIGSTOP)
        for _ in range(13):
            child.check()
        assert not frozen.running
        child.revive(time.monotonic() + 100)
        wait_for(beats)
        child.process.stop()


def test_a_frozen_child_is_ended_with_all_that_it_started(tmp_path):
    process = Process(["sh", "-c", "sleep 600 & echo $!; wait"], log=tmp_path / "log")
    grandchild = int(wait_for((tmp_path / "log").read_text))
    with frozen(process.pid, os.killpg):
        process.stop(grace=0)
        wait_for(lambda: grandchild not in processes(), timeout=10)
