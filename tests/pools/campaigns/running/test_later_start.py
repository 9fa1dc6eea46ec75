"""A campaign that waits for its `not_before`."""

from datetime import datetime, timedelta

import msgspec
import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from pools.campaigns.models import Campaign
from pools.notifications.models import Delivery
from tests.support.campaigning import states
from tests.support.people import signed_in, signed_on, through_a_group


@pytest.fixture
def start():
    return (timezone.now() + timedelta(days=3)).replace(microsecond=0)


def let_its_time_come(**change):
    intent = Campaign.objects.get().intent
    intent = msgspec.structs.replace(
        intent, not_before=timezone.now(), change=msgspec.structs.replace(intent.change, **change)
    )
    Campaign.objects.update(encoded_intent=msgspec.json.encode(intent).decode())


def test_nothing_starts_halts_or_is_announced_before_its_time(estate, start, settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/"
    through_a_group(estate.operator.user)
    plan = estate.make(shop={}).start(not_before=start.isoformat())
    assert datetime.fromisoformat(plan["finishes_at"]) == start + timedelta(minutes=15)
    assert datetime.fromisoformat(plan["sign_in_due"]) == start
    signed_on(hours_ago=13)
    estate.mirror.fail()
    Campaign.objects.update(planned_at=timezone.now() - timedelta(days=30))
    estate.operator, sponsor = signed_in("viewer"), estate.operator
    shown = estate.work()
    assert (shown["state"], shown["code"], estate.proxy.attempts) == ("waiting", "not-before", 0)
    assert not Delivery.objects.filter(key__startswith="campaign:")
    assert Campaign.objects.get().doubted_since is None
    signed_on(hours_ago=0)
    for url in (shown["url"], "/campaigns"):
        page = sponsor.get(url).text
        assert f'No step starts before <time datetime="{start.isoformat()}"' in page
        assert "No worker is running" not in page

    let_its_time_come()
    assert states(estate.refresh().work()) == ["running", "pending"]


def test_its_window_still_holds_once_its_time_has_come(estate, start):
    hour = (timezone.now().hour + 12) % 24
    window = {"opens": f"0 {hour} * * *", "closes": f"30 {hour} * * *", "time_zone": "UTC"}
    plan = estate.make(shop={}).start(not_before=start.isoformat(), window=window)
    assert datetime.fromisoformat(plan["finishes_at"]) > start + timedelta(hours=11)
    let_its_time_come()
    assert estate.work()["code"] == "window"


def test_an_approval_and_a_lost_account_are_told_while_there_is_time(estate, start):
    estate.make(shop={}).start(waves=[{"selector": "", "approval": True}], not_before=start.isoformat())
    assert estate.work()["code"] == "approval"
    sponsor, estate.operator = estate.operator, signed_in("operator", name="lee")
    assert estate.control("approve").status_code == 200
    assert estate.work()["code"] == "not-before"
    User.objects.filter(pk=sponsor.user.pk).update(is_active=False)
    assert estate.work()["code"] == "sponsor"


def test_a_pool_that_is_no_longer_old_by_then_is_skipped(estate, start):
    estate.make(shop={}).start({"rollout": True, "older_than_days": 1e-9}, not_before=start.isoformat())
    let_its_time_come(older_than_days=30)
    shown = estate.play()
    assert (shown["state"], states(shown), estate.proxy.attempts) == ("succeeded", ["skipped"] * 2, 0)
