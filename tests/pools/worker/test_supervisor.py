import contextlib
import importlib
import itertools
import os
import random
import signal
from collections import Counter
from types import SimpleNamespace

import pytest
from django.utils import timezone

from capi_dashboard.celery import app
from pools.fleet import connections
from pools.notifications.models import Delivery
from pools.worker import periodic, supervisor
from pools.worker.periodic import Periodic
from pools.worker.shares import share_out
from tests.support.gateway import gateway_to
from tests.support.objects import Fleet
from tests.support.waiting import wait_for
from tests.support.workers import workers_for
from topology.mirror import keys, leases


class Outbox(list):
    def send_task(self, task, arguments=(), **options):
        self.append((task, *arguments))


@pytest.fixture
def slots(monkeypatch):
    monkeypatch.setattr(supervisor, "slots", supervisor.Slots())
    return supervisor.slots


@pytest.fixture
def three_managements(settings, redis_url, monkeypatch):
    settings.REDIS_URL = redis_url
    monkeypatch.setattr(supervisor, "management_names", lambda: ["a", "b", "c"])
    monkeypatch.setattr(supervisor, "PROMPT_EVERY", 600)
    monkeypatch.setattr(leases, "LEASE_MS", 600_000)
    monkeypatch.setattr(leases, "WORKER_GONE_AFTER_MS", 600_000)


def test_each_unleased_management_is_prompted_once(three_managements, slots):
    assert leases.Lease(connections.redis_client(), "b").acquire()
    sent = Outbox()
    for _ in range(2):
        supervisor.Supervisor(sent).share_managements()
    assert sent == [(supervisor.MIRROR_TASK, "a"), (supervisor.MIRROR_TASK, "c")]


def test_a_newcomer_inherits_its_share_once_it_has_lasted_and_takes_no_more(
    three_managements, slots, monkeypatch
):
    sent, redis = Outbox(), connections.redis_client()
    leases.check_in(redis, "first")
    assert all(leases.Lease(redis, name, "first").acquire() for name in "abc")
    newcomer = supervisor.Supervisor(sent)
    newcomer.share_managements()
    assert not (sent or slots.to_take or slots.to_inherit)

    monkeypatch.setattr(supervisor, "REBALANCE_AFTER", -1)
    newcomer.share_managements()
    assert (sent, slots.to_inherit) == ([(supervisor.MIRROR_TASK, "c")] * 2, {"c"})
    with slots.claim("c") as c, slots.claim("c") as again, slots.claim("b") as b:
        assert [bool(stop) for stop in (c, again, b)] == [True, False, False]


def test_a_management_that_no_other_worker_takes_is_taken_beyond_the_share(
    three_managements, slots, monkeypatch
):
    leases.check_in(connections.redis_client(), "with us but taking nothing")
    watcher = supervisor.Supervisor(Outbox())
    watcher.share_managements()
    assert slots.to_take == {"a", "b"}

    monkeypatch.setattr(supervisor, "TAKE_ANY_AFTER", -1)
    watcher.share_managements()
    assert (slots.to_take, slots.to_inherit) == ({"a", "b", "c"}, set())


@pytest.mark.parametrize("sibling_comes", [True, False])
def test_the_first_of_several_processes_waits_for_the_others_but_not_for_ever(
    three_managements, slots, settings, monkeypatch, sibling_comes
):
    settings.WORKER_PROCESSES = 2
    watcher = supervisor.Supervisor(Outbox())
    watcher.share_managements()
    assert not slots.to_take
    if sibling_comes:
        leases.check_in(connections.redis_client(), "sibling")
    else:
        monkeypatch.setattr(supervisor, "WAIT_FOR_SIBLINGS", -1)
    watcher.share_managements()
    assert slots.to_take == set("ab" if sibling_comes else "abc")


def test_after_a_flush_the_others_have_time_to_take_their_leases_back(three_managements, slots, monkeypatch):
    monkeypatch.setattr(supervisor, "WAIT_AFTER_REJOINING", 600)
    watcher = supervisor.Supervisor(Outbox())
    watcher.share_managements()
    connections.redis_client().flushdb()
    for _ in range(2):
        watcher.share_managements()
        assert not slots.to_take
    monkeypatch.setattr(supervisor, "WAIT_AFTER_REJOINING", 0)
    watcher.share_managements()
    assert slots.to_take == set("abc")


def test_shares_end_even_with_the_fewest_moves_in_whatever_order_they_are_taken():
    for seed in range(500):
        check_shares(random.Random(seed))


def check_shares(dice):
    workers = list("vwxyz"[: dice.randint(1, 5)])
    holders = {str(number): dice.choice([None, *workers[:3]]) for number in range(dice.randint(1, 12))}
    plan, before = share_out(holders, workers), Counter(filter(None, holders.values()))
    after = Counter(plan.values())
    loads = [after[worker] for worker in workers]
    assert (plan.keys(), max(loads) - min(loads) <= 1) == (holders.keys(), True)
    moved = [name for name, holder in holders.items() if holder and holder != plan[name]]
    assert len(moved) == (before - after).total()
    most_first = zip(sorted(before.values(), reverse=True), sorted(loads, reverse=True), strict=False)
    assert len(moved) == sum(max(had - gets, 0) for had, gets in most_first)
    for name in dice.sample(list(plan), len(plan)):
        holders[name] = plan[name]
        assert share_out(holders, workers) == plan


def test_a_slow_periodic_task_cannot_take_every_slot(three_managements, monkeypatch):
    monkeypatch.setattr(
        periodic, "PERIODIC", [Periodic(name, 600, lambda: True) for name in ("slow", "quick")]
    )
    running = [SimpleNamespace(name="slow")] * periodic.RUNS_AT_ONCE
    monkeypatch.setattr(periodic.state, "reserved_requests", running)
    sent = Outbox()
    for _ in range(2):
        periodic.PeriodicSender(sent).send_due()
    assert sent == [("quick",)]


def test_a_periodic_task_is_sent_only_when_it_has_work(three_managements, db):
    sent = Outbox()
    periodic.PeriodicSender(sent).send_due()
    assert sent == [("pools.rollouts.tasks.prune_history",)]

    Delivery.objects.create(key="k", event="e", destination="d", due=timezone.now())
    periodic.PeriodicSender(sent).send_due()
    assert sent[1:] == [("pools.webhooks.tasks.deliver_webhooks",)]


def test_a_question_that_fails_holds_up_no_other_task(three_managements, monkeypatch):
    tasks = [Periodic("broken", 1, lambda: 1 / 0), Periodic("sound", 1, lambda: True)]
    monkeypatch.setattr(periodic, "PERIODIC", tasks)
    sent = Outbox()
    periodic.PeriodicSender(sent).send_due()
    assert sent == [("sound",)]


def test_real_workers_survive_a_freeze_a_kill_and_the_loss_of_redis(api_server, namespace, tmp_path):
    """One test, since each worker takes seconds to start. Throughout, a second management cluster hangs."""
    fleet = Fleet(namespace=namespace)
    for name in "abcd":
        fleet.deployment(name, 1)
    api_server.load(fleet.objects)

    with contextlib.ExitStack() as stack:
        hung = stack.enter_context(gateway_to(api_server.kubeconfig, tmp_path))
        hung.fail("silence")
        kubeconfigs = {"hung": hung.kubeconfig, "good": api_server.kubeconfig}
        workers = stack.enter_context(workers_for(tmp_path, kubeconfigs, namespace))

        def recovers_without(pool):
            workers.match("good", api_server)
            assert workers.pools("good") == [name for name in "abcd" if name > pool]
            assert workers.state("hung") in ("syncing", "unreachable")

        first = workers.start("first")
        recovers_without("")

        workers.freeze(first)
        api_server.delete("MachineDeployment", namespace, "a")
        wait_for(lambda: workers.state("good") == "stale")
        assert workers.pools("good") == list("abcd")
        second = workers.start("second")
        recovers_without("a")
        os.kill(first.pid, signal.SIGCONT)
        wait_for(lambda: "Another worker has taken over good" in first.log.read_text())

        second.stop(grace=0)
        api_server.delete("MachineDeployment", namespace, "b")
        recovers_without("b")

        workers.redis_server.stop()
        api_server.delete("MachineDeployment", namespace, "c")
        workers.redis_server.start()
        recovers_without("c")
        # Short tasks still run beside the endless ones: a message that we queue is taken.
        queue = f"{keys.BROKER}default"
        with workers.redis.monitor() as monitor:
            commands = itertools.islice(monitor.listen(), 10_000)
            assert any(each["command"].startswith(f"LPUSH {queue}") for each in commands)
        wait_for(lambda: workers.redis.llen(queue) == 0)

        os.kill(first.pid, signal.SIGTERM)
        wait_for(lambda: not first.running)
        assert workers.state("good") == "stale"
        assert leases.holders(workers.redis, ["good"]) == {"good": None}
        assert "Traceback" not in second.log.read_text()


def test_every_task_keeps_its_public_name_and_is_registered_under_it():
    for module in supervisor.TASK_MODULES:
        importlib.import_module(module)
    sent = {supervisor.MIRROR_TASK, *(task for task, *_ in periodic.PERIODIC)}
    assert sent == {
        "pools.tasks.mirror_management",
        "pools.actions.tasks.advance_actions",
        "pools.actions.tasks.advance_returns",
        "pools.campaigns.tasks.advance_campaigns",
        "pools.webhooks.tasks.deliver_webhooks",
        "pools.rollouts.tasks.prune_history",
    }
    started_by_those = {
        "pools.actions.tasks.advance_return",
        "pools.actions.tasks.advance_action",
        "pools.campaigns.tasks.advance_campaign",
        "pools.campaigns.tasks.start_run",
    }
    assert {name for name in app.tasks if name.startswith("pools.")} == sent | started_by_those
    assert app.conf.task_routes == {supervisor.MIRROR_TASK: {"queue": "mirror"}}
