"""Real processes are killed around each step. Another then carries on from what SQL says."""

import os
import signal
import sys
from pathlib import Path

import pytest
from django.conf import settings
from django.db import connection
from django.utils import timezone

from capi_dashboard.local.process import Process
from pools.actions.models import Action
from pools.campaigns.models import Campaign, CampaignStep
from tests.support import ROOT
from tests.support.campaigning import NEW
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres


@pytest.fixture
def worker(estate, tmp_path):
    database = connection.settings_dict
    url = (
        "sqlite:///{NAME}"
        if connection.vendor == "sqlite"
        else "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}"
    )
    environment = os.environ | {
        "PYTHONPATH": str(ROOT),
        "DJANGO_SETTINGS_MODULE": "capi_dashboard.settings",
        "CAPI_DASHBOARD_DATA_DIR": str(tmp_path / "data"),
        "CAPI_DASHBOARD_DATABASE_URL": url.format(**database),
        "CAPI_DASHBOARD_KUBECONFIG": settings.KUBECONFIG,
        "CAPI_DASHBOARD_CONTEXTS": "local",
        "CAPI_DASHBOARD_REDIS_URL": settings.REDIS_URL,
    }

    def run(when="", what=""):
        """One pass in a new process, which dies before or after `what`: a function, or its write."""

        def kill(send):
            if when == "after":
                send()
            os.kill(process.pid, signal.SIGKILL)

        if what == "write":
            estate.proxy.faults[estate.proxy.attempts + 1] = kill
        Campaign.objects.update(due=timezone.now())
        point = [when, what] if what not in ("", "write") else []
        log = tmp_path / "worker.log"
        process = Process(
            [sys.executable, Path(__file__).with_name("doomed.py"), estate.id, *point],
            log=log,
            env=environment,
        )
        try:
            wait_for(lambda: not process.running, timeout=180)
        finally:
            process.stop(grace=0)
        assert "Traceback" not in log.read_text()
        # Only a process that was killed leaves its lease behind.
        assert bool(Campaign.objects.get().runner) == bool(what)

    return run


def finish_actions(estate):
    for _ in range(3):
        estate.work_on_actions()
        estate.controllers.settle()
    estate.refresh()


def test_killing_the_worker_around_each_step_repeats_none_and_skips_none(estate, worker):
    estate.make(a={}, b={"topology": True}).start()
    worker("after", "create_preview")
    worker("before", "confirm")
    assert estate.proxy.attempts == 0
    for when, what in (("before", "write"), ("after", "write"), ("after", "confirm")):
        worker(when, what)
        finish_actions(estate)

    assert estate.play()["state"] == "succeeded"
    written = [path.partition("?")[0].rpartition("/")[2] for _, path, _ in estate.proxy.landed]
    assert written == [step.name for step in CampaignStep.objects.all()]
    assert [action.state for action in Action.objects.logged().order_by("at")] == [
        "cancelled",
        *["succeeded"] * 3,
    ]
    assert {each["spec"]["version"] for each in estate.server.list("Machine", estate.namespace)} == {NEW}


def test_a_lost_role_halts_it_and_the_halt_survives_a_restart(estate, worker):
    estate.make(a={}).start()
    grants = estate.operator.user.grants
    grants.update(role="viewer")
    worker()
    grants.update(role="operator")
    worker()
    shown = estate.shown()
    assert (shown["state"], shown["code"], estate.proxy.attempts) == ("halted", "sponsor", 0)
