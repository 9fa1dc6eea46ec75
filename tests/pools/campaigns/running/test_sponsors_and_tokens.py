"""Which tokens approve, and how long a sponsor's groups and a maker's tokens carry a campaign."""

import re
from datetime import datetime, timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from pools.access.models import Membership
from tests.support.campaigning import confirm, preview, states
from tests.support.people import (
    account,
    bearer,
    bearer_made_by,
    grant,
    signed_in,
    signed_on,
    through_a_group,
)

GATED = [{"selector": "", "approval": True}]


def made_on_the_page(admin, **box):
    reply = admin.post("/access/tokens", {"name": "ci", "role": "operator"} | box)
    secret = re.search(r"capid_[\w-]{40,}", reply.text)[0]
    return Client(headers={"Authorization": f"Bearer {secret}"})


def test_a_token_approves_only_if_it_was_made_to_and_not_by_the_author(estate):
    grant(estate.operator.user, "admin")
    estate.make(shop={}).start(waves=GATED)
    other = signed_in("admin")
    for plain in (Client(headers=bearer("admin")), made_on_the_page(other)):
        assert "approve" not in plain.get(f"/api/v1/campaigns/{estate.id}").json()["controls"]
        refusal = estate.control("approve", plain)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (403, "token_may_not_approve")
        assert "--may-approve" in refusal.text
    assert ">may approve<" not in other.get("/access/tokens").text
    own = made_on_the_page(estate.operator, may_approve="on")
    assert estate.control("approve", own).json()["error"]["code"] == "own_campaign"
    assert ">may approve<" in other.get("/access/tokens").text
    assert estate.control("approve", made_on_the_page(other, may_approve="on")).status_code == 200


def test_a_campaign_halts_when_the_maker_of_its_token_is_disabled(estate):
    maker, person = account("admin"), estate.operator
    estate.operator = Client(headers=bearer_made_by(maker, "operator"))
    estate.make(shop={}).start()
    estate.operator = person
    User.objects.filter(pk=maker.pk).update(is_active=False)
    shown = estate.work()
    assert (shown["state"], shown["code"], estate.proxy.attempts) == ("halted", "sponsor", 0)


def test_it_says_when_its_sponsors_groups_run_out_and_then_halts_until_they_sign_in(estate):
    sponsor, watcher = estate.operator, signed_in("viewer")
    through_a_group(sponsor.user)
    signed_on(hours_ago=11)
    plan = preview(estate.make(shop={}).operator)
    due = Membership.objects.get().confirmed_at + timedelta(hours=12)
    assert abs(datetime.fromisoformat(plan["sign_in_due"]) - due) < timedelta(seconds=1)
    assert "unless dana signs in again" in sponsor.get(plan["url"]).text
    url = estate.start()["url"]
    assert "unless dana signs in again" in watcher.get(url).text
    assert ["/oidc/sso/login/" in each.get(url).text for each in (sponsor, watcher)] == [True, False]

    signed_on(hours_ago=12)
    # A sign-in link sets this without asking the identity provider.
    User.objects.update(last_login=timezone.now())
    estate.operator = watcher
    shown = estate.work()
    assert (shown["state"], shown["code"], estate.proxy.attempts) == ("halted", "sponsor", 0)
    assert "sign in again and resume" in shown["cause"]
    assert estate.control("resume", sponsor).status_code == 403

    signed_on(hours_ago=0)
    assert estate.control("resume", sponsor).status_code == 200
    assert states(estate.work()) == ["running", "pending"]


@pytest.mark.parametrize(("impersonating", "code"), [(False, "approval"), (True, "sponsor")])
def test_a_role_of_their_own_needs_no_sign_in_unless_groups_go_with_the_writes(
    estate, settings, impersonating, code
):
    settings.IMPERSONATE = impersonating
    through_a_group(estate.operator.user)
    grant(estate.operator.user, "operator")
    # Confirmed unchecked, since the cluster would refuse this user's dry runs.
    plan = preview(estate.make(shop={}).operator, waves=GATED)
    estate.id = confirm(estate.operator, plan).json()["id"]
    assert bool(plan["sign_in_due"]) is impersonating
    signed_on(hours_ago=13)
    assert estate.work()["code"] == code
