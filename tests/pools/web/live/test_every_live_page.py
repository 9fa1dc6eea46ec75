"""What holds for every live page: sharing changes nothing, and each change that it shows is announced."""

import random
import re
from datetime import UTC, datetime
from unittest import mock

import pytest
import redis

from pools.access.principal import principal_of_user
from pools.actions import log_writer
from pools.actions.models import Action
from pools.campaigns import state_changes
from pools.campaigns.models import Campaign
from pools.campaigns.states import CampaignState, StepState
from pools.web.live import store
from pools.web.live.rendering import revision_of
from pools.web.live.sections import Audience
from pools.web.live.subscriptions import parse_region
from tests.support.people import grant, signed_in
from tests.support.routes import ROUTES, scale
from tests.support.tenants import add_tenant  # noqa: F401
from tests.support.waiting import wait_for
from topology.mirror.reader import MirrorReader
from topology.mirror.topics import CHANGES, STATES

ROLES = ["viewer", "on-call", "operator", "admin"]
TIMES = re.compile(r'data-digest="\w+"|\d\d:\d\d:\d\d(\.\d+)?|\d+ (second|minute)s?')


@pytest.fixture(autouse=True)
def no_timer(pages_do_not_age, monkeypatch):
    """Text that follows the clock is redrawn by a timer, which would hide a missing input."""
    monkeypatch.setattr(store, "REDRAW_SECONDS", 10**9)


def live_paths(tenant):
    paths = [tenant.fill(each.path) for each in ROUTES if each.method == "GET" and "show=" not in each.path]
    anyone = principal_of_user(signed_in("viewer").user)
    paths.remove("/lookup")  # It is live only once a list has been pasted.
    return [path for path in paths if "format=" not in path and parse_region(f"2 none {path}", anyone)]


def drawn(path, client):
    region = parse_region(f"2 none {path}", principal_of_user(client.user))
    return region.page.draw(region.visit(), region.route, opening=False)


def sections(client, path, **headers):
    response = client.get(path, headers={"X-Revision": "other", "X-Keeps-Sections": "true", **headers})
    return (
        re.split("[\n,]", TIMES.sub("", response.text))
        if response.status_code == 200
        else response.status_code
    )


@pytest.mark.parametrize(("scope", "others"), [("scope", ["neighbour", "namesake"]), ("by_label", ["rival"])])
def test_a_stream_sees_each_page_as_a_poll_does_and_no_other_tenant_moves_it(add_tenant, scope, others):  # noqa: F811
    home = add_tenant("home")
    client = signed_in("operator", getattr(home, scope))
    paths = live_paths(home)
    polled = {path: client.get(path, headers={"X-Revision": "none"})["X-Revision"] for path in paths}
    assert {"/", "/activity", "/timeline", "/problems", "/rollouts"} <= polled.keys()
    for each in others:
        add_tenant(each)
    assert {path: revision_of(drawn(path, client).renderings) for path in paths} == polled


def fresh_and_stored_agree(monkeypatch, reader, path):
    """Asserts it, for an update and for a timed poll. False if there was no page to compare."""
    with monkeypatch.context() as alone:
        alone.setattr(store, "store", store.SectionStore())
        alone.setattr(Audience, "of", lambda self, principal: principal)
        fresh = sections(reader, path)
    assert sections(reader, path) == fresh, path
    assert sections(reader, path, **{"X-Timed-Poll": "true"}) == fresh, path
    return isinstance(fresh, list)


def test_a_stored_section_equals_a_fresh_one_for_that_reader(add_tenant, monkeypatch):  # noqa: F811
    chance, tenants = random.Random(0), [add_tenant(each) for each in ("home", "neighbour", "namesake")]
    scopes = [None, "prod", "hidden-staging", *(each.scope for each in tenants)]
    readers = [signed_in(chance.choice(ROLES), chance.choice(scopes)) for _ in range(6)]
    paths = list(dict.fromkeys(path for each in tenants[:2] for path in live_paths(each)))
    everywhere, shown = signed_in("operator"), 0

    for path in [*paths, "/wall/content", "/wall/rollouts/content"]:
        for reader in [everywhere, *chance.choices(readers, k=3)]:
            if reader is not everywhere and chance.random() < 0.5:
                if chance.random() < 0.5:
                    reader.user.grants.all().delete()
                grant(reader.user, chance.choice(ROLES), chance.choice(scopes))
            if chance.random() < 0.15:
                chance.choice(tenants).flip_a_node()
            if chance.random() < 0.3:
                chance.choice(tenants).record()
            shown += fresh_and_stored_agree(monkeypatch, reader, path)
            # The same scopes with other roles, which is where a section could be shared too widely.
            for each in reader.user.grants.all():
                role = chance.choice(ROLES[1:]) if each.role == "viewer" else "viewer"
                each.delete()
                grant(reader.user, role, "/".join(filter(None, [each.management, each.namespace])) or None)
            shown += fresh_and_stored_agree(monkeypatch, reader, path)
    assert shown > 2 * len(paths)


def test_a_stored_section_follows_a_fault_before_and_after_history_records_it(add_tenant, monkeypatch):  # noqa: F811
    home, reader = add_tenant("home"), signed_in("operator")
    paths, flip, record = [*live_paths(home), "/wall/content"], home.flip_a_node, home.record
    comes_and_goes = [flip, record, flip, record]
    for steps in ([], *([each] for each in comes_and_goes), comes_and_goes):
        for step in steps:
            step()
        for path in paths:
            fresh_and_stored_agree(monkeypatch, reader, path)


def test_a_rollout_is_followed_while_history_lags(add_tenant, monkeypatch):  # noqa: F811
    home, reader = add_tenant("home"), signed_in("operator")
    path = home.fill("/rollouts/{rollout}")
    assert "Stalled" not in reader.get(path).text
    home.stall_the_rollout()
    fresh_and_stored_agree(monkeypatch, reader, path)
    assert "Stalled" in reader.get(path).text


@pytest.mark.parametrize("path", ["/campaigns", "/campaigns/{campaign}", "/wall/rollouts/content"])
def test_a_campaign_is_followed_with_or_without_a_line_in_its_timeline(add_tenant, monkeypatch, path):  # noqa: F811
    home, reader = add_tenant("home"), signed_in("operator")
    campaign = Campaign.objects.get()
    step = campaign.steps.get()
    for change, *arguments in [
        (state_changes.move, campaign, CampaignState.RUNNING),
        (state_changes.move, campaign, CampaignState.WAITING, "window", "It opens on Monday."),
        (state_changes.move, campaign, CampaignState.WAITING, "window", "It does not open again."),
        (state_changes.move, campaign, CampaignState.RUNNING),
        (state_changes.move_step, step, StepState.RUNNING, "", "1 of 3 are ready."),
        (state_changes.move_step, step, StepState.RUNNING, "", "No vCPUs are left."),
        (state_changes.move_step, step, StepState.SUCCEEDED),
    ]:
        change(*arguments)
        assert fresh_and_stored_agree(monkeypatch, reader, home.fill(path))


def test_a_halted_campaign_follows_the_problems_that_resuming_would_accept(add_tenant, monkeypatch):  # noqa: F811
    home, reader = add_tenant("home"), signed_in("operator")
    campaign = Campaign.objects.get()
    campaign.steps.update(started_at=datetime.now(UTC))
    state_changes.move(campaign, CampaignState.HALTED, "sponsor", "Its sponsor has left.")
    for step in (home.flip_a_node, home.record):
        step()
        assert fresh_and_stored_agree(monkeypatch, reader, campaign.get_absolute_url())


def test_data_that_goes_stale_during_a_check_is_not_kept_as_live(add_tenant, monkeypatch):  # noqa: F811
    home, reader, read = add_tenant("home"), signed_in("operator"), MirrorReader.statuses

    def read_and_fail(mirror):
        statuses = read(mirror)
        home.mirror.fail()
        return statuses

    for path in [*live_paths(home), "/wall/content", "/wall/rollouts/content"]:
        home.mirror.commit()
        with mock.patch.object(MirrorReader, "statuses", read_and_fail):
            sections(reader, path)
        home.mirror.fail()
        fresh_and_stored_agree(monkeypatch, reader, path)


def test_an_action_follows_a_state_that_lasts_too_briefly_to_be_polled(add_tenant):  # noqa: F811
    assert STATES in drawn(add_tenant("home").fill("/actions/{action}"), signed_in("viewer")).topics


def _act(tenant, client):
    plan = client.post("/api/v1/actions", tenant.fill(scale(9)), "application/json").json()
    answers = {"reason": "More", "acknowledge": [each["code"] for each in plan["guards"]]}
    client.post(f"/api/v1/actions/{plan['id']}/confirm", answers, "application/json")


def _report_progress_past_the_limit(tenant, client):
    with mock.patch.object(log_writer, "MAX_PROGRESS_ENTRIES", 0):
        log_writer.report(Action.objects.get(pk=tenant.names["action"]), "7 of 8 are ready.")


WRITES = {
    "a Node": lambda tenant, client: tenant.flip_a_node(),
    "its record": lambda tenant, client: tenant.record(),
    "an acknowledgement": lambda tenant, client: client.post(
        tenant.fill("/problems/{problem}/acknowledge"), {"note": "Looking"}
    ),
    "progress": _report_progress_past_the_limit,
    "an action": _act,
    "a campaign": lambda tenant, client: client.post(
        tenant.fill("/campaigns/{campaign}"), {"control": "cancel", "reason": "Enough"}
    ),
}


def test_a_stored_section_follows_each_write(add_tenant, monkeypatch):  # noqa: F811
    home = add_tenant("home")
    client, paths = signed_in("operator", home.scope), [*live_paths(home), "/wall/rollouts/content"]
    for write in [lambda tenant, client: None, *WRITES.values()]:
        write(home, client)
        for path in paths:
            fresh_and_stored_agree(monkeypatch, client, path)


def test_each_write_announces_a_topic_of_every_page_that_shows_it(add_tenant, redis_url, monkeypatch):  # noqa: F811
    home = add_tenant("home")
    client, paths = signed_in("operator", home.scope), live_paths(home)
    monkeypatch.setattr(store, "REDRAW_SECONDS", 0)

    def announced(channel, heard, topics):
        while message := channel.get_message():
            heard.update(message["data"].decode().split() if message["type"] == "message" else ())
        return heard & topics

    for name, write in WRITES.items():
        before = {path: (sections(client, path), drawn(path, client).topics) for path in paths}
        with redis.from_url(redis_url) as connection, connection.pubsub() as channel:
            channel.subscribe(CHANGES)
            wait_for(channel.get_message)
            write(home, client)
            changed, heard = [path for path in paths if sections(client, path) != before[path][0]], set()
            assert changed, name
            for path in changed:
                wait_for(lambda: announced(channel, heard, before[path][1]))  # noqa: B023
