"""What is read, and what is said, while the database cannot be written."""

import pytest
from django import db
from django.test import Client

from capi_dashboard.doctor import site
from pools.access.models import Token
from pools.campaigns.models import Campaign
from pools.fleet import database_outage
from pools.fleet.connections import redis_client
from pools.fleet.database_outage import current_outage, report_failure
from pools.worker.campaigns import advance_campaign
from pools.worker.database_watch import DatabaseWatch
from tests.support import campaigning
from tests.support.database_faults import failing_database, noticed_outage
from tests.support.pages import text_of
from tests.support.people import bearer, signed_in
from tests.support.routes import ROUTES
from topology.mirror.keys import DATABASE_OUTAGE

pytestmark = pytest.mark.django_db(transaction=True)


def test_every_read_answers_as_before(add_tenant):
    home, admin = add_tenant("home"), signed_in("admin")
    script = Client(headers=bearer("viewer"))
    reads = [route for route in ROUTES if route.method == "GET"]

    def answers():
        return {
            (each.path, client is admin): home.call(client, each).status_code
            for each in reads
            for client in (admin, script)
        }

    before = answers()
    Token.objects.update(last_used_at=None)
    with noticed_outage():
        assert answers() == before


def test_a_token_whose_use_cannot_be_stored_still_reads_and_reports_the_outage(local):
    script = Client(headers=bearer("viewer"))
    assert "database_outage" not in signed_in("viewer").get("/api/v1/problems").json()
    with failing_database():
        reply = script.get("/api/v1/problems")
    assert reply.status_code == 200
    assert reply.json()["database_outage"]["cause"] == "The database is read-only"


@pytest.mark.parametrize("path", ["/", "/problems", "/rollouts", "/activity", "/campaigns", "/wall/content"])
def test_an_open_page_gains_the_notice_and_loses_it(viewer, local, monkeypatch, path):
    def update(last):
        return viewer.get(path, headers={"X-Revision": last["X-Revision"]})

    page = viewer.get(path)
    assert "Not recording" not in text_of(page)
    with noticed_outage():
        during = update(page)
        assert "Not recording The database is read-only" in text_of(during)
        assert "Not recording" in text_of(viewer.get(path))
    monkeypatch.setattr(database_outage, "QUIET_SECONDS", 0)
    DatabaseWatch().check()
    assert "Not recording" not in text_of(update(during))


def test_the_checks_say_so_and_the_pod_stays_in_service(viewer, local):
    assert "capi_dashboard_database_writable 1.0" in viewer.get("/metrics").text
    with noticed_outage():
        assert "capi_dashboard_database_writable 0.0" in viewer.get("/metrics").text
        ready = viewer.get("/readyz")
    assert (ready.status_code, ready.json()["database"]) == (200, "unwritable")
    # Its own write works by now.
    assert [result.level for result in site.database()] == ["fail"]


def test_an_outage_keeps_its_start_and_outlasts_one_good_write(local):
    with noticed_outage():
        redis_client().hset(DATABASE_OUTAGE, "since", 1000)
        DatabaseWatch().check()
    DatabaseWatch().check()
    assert current_outage().since.timestamp() == 1000
    assert redis_client().ttl(DATABASE_OUTAGE) > 0


def test_a_lost_connection_counts_only_the_second_time(local):
    watch = DatabaseWatch()
    with failing_database(lost=True):
        watch.check()
        assert current_outage() is None
        watch.check()
    assert "cannot be reached" in current_outage().cause


def test_a_refused_row_is_no_outage(local):
    report_failure(db.IntegrityError("duplicate key"), repeated=True)
    assert current_outage() is None


def test_a_campaign_is_held_up_and_its_task_does_not_fail(mirrored):
    mirrored().load(campaigning.objects_of(shop={}))
    operator = signed_in("operator")
    plan = campaigning.preview(operator)
    assert campaigning.confirm(operator, plan).json()["held_up"] is False
    Campaign.objects.update(state="running")
    with failing_database():
        advance_campaign(plan["id"])
        shown = operator.get(f"/api/v1/campaigns/{plan['id']}").json()
        for path in (shown["url"], "/campaigns", "/wall/rollouts/content"):
            page = text_of(operator.get(path))
            assert "Held up" in page and "Running" not in page, path
    assert (shown["state"], shown["held_up"], shown["finishes_at"]) == ("running", True, None)
    assert "until the database can be written" in shown["cause"]


def test_a_revocation_that_is_not_stored_says_that_the_token_still_works(mirrored):
    admin = signed_in("admin", raise_request_exception=False)
    bearer("viewer")
    with failing_database():
        reply = admin.post(f"/access/tokens/{Token.objects.get().pk}/revoke")
    assert reply.status_code == 503 and "Whoever had access still has it" in reply.text
