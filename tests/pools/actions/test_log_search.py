import random
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.test import Client

from pools.access.principal import Principal
from pools.access.roles import EVERYTHING, Role, ScopedRole
from pools.actions import log_search, log_writer
from pools.actions.execution.pool_rollout.controls import control_rollout
from pools.actions.models import Action, ActionState, SearchedText, SearchFragment, Step
from pools.web.pages.activity import activity
from tests.support.action_log import exported, listed, logged, pool_activity
from tests.support.people import bearer, signed_in

pytestmark = pytest.mark.django_db


def person(name):
    return Principal(f"user:{name}", name, "local", (ScopedRole(role=Role.OPERATOR, scope=EVERYTHING),))


@pytest.mark.parametrize("typed", ["stÖrung", "STO\u0308RUNG", "netzstörung", "STRASSE", "örun straße"])
def test_words_match_in_any_case_and_from_their_middle(typed):
    logged("hit", reason="Netzstörung in der Straße")
    logged("miss", reason="Storung")
    assert listed(f"q={typed}") == ["hit"]


@pytest.mark.parametrize("most_candidates", [2, 500])
def test_the_index_finds_exactly_what_reading_every_row_would(monkeypatch, most_candidates):
    monkeypatch.setattr(log_search, "MOST_CANDIDATES", most_candidates)
    draw = random.Random(1)
    words = {f"n{n}": "".join(draw.choices("xyü-%_", k=draw.randint(1, 30))) for n in range(20)}
    for name, word in words.items():
        logged(name, keywords=word, author="a")
    everything = Action.objects.all()
    for word in [*words.values()] * 5:
        part = word[draw.randrange(len(word)) :][: draw.randint(1, 25)]
        found = {each.pool_name for each in log_search.containing(everything, part)}
        assert found == {name for name, each in words.items() if part in each}


def test_whoever_pauses_or_cancels_a_rollout_is_named_and_found():
    rollout, client = logged("rolled", action="rollout", state="rolling", author="ana"), signed_in("viewer")
    logged("other")
    control_rollout(person("ben"), rollout, "pause", "Latency")
    control_rollout(person("cleo"), rollout, "cancel")

    assert listed("q=ben") == listed("q=cleo") == listed("q=latency") == ["rolled"]
    page = client.get("/activity?state=cancelled")
    assert ("cancelled", "Cancelled", 1) in page.context["tabs"]
    for text in (page.text, pool_activity(client, "rolled")):
        assert "Paused by ben" in text
        assert "Cancelled by cleo" in text
    assert exported(client, "q=ben")[0]["controls"] == "Paused by ben; Cancelled by cleo"


def test_actions_from_before_the_index_are_added_to_it():
    machines = '[{"name": "old-1", "uid": "1", "node": "ip-1"}, {"name": "old-2", "uid": "2"}]'
    old = logged("old", keywords="web-x7k2j", preview=f'{{"replacement": {{"machines": {machines}}}}}')
    Step.objects.create(action=old, number=1, status="done", encoded_write='{"uid": "1"}')
    log_writer.note(old, "paused", "No further machine is deleted. Reason: Störung", by="ben")
    SearchedText.objects.all().delete()
    SearchFragment.objects.all().delete()

    import_module("pools.actions.migrations.0004_index_old_actions").index_old_actions(apps, None)

    assert listed("q=x7k2j+ben+stÖrung+old-1+ip-1") == ["old"]
    assert listed("q=old-2") == []


def test_an_outcome_is_found_while_it_is_reported_and_once_it_has_ended():
    action = logged("web", state="verifying")
    logged("other", outcome="3 machines replaced.")
    log_writer.report(action, "Waiting for a drain. Störung")
    assert listed("q=STÖRUNG+on-call") == ["web"]
    log_writer.move(action, ActionState.FAILED, "The vCPU quota is used up.")
    assert listed("q=vcpu+QUOTA") == ["web"]
    assert listed("q=störung") == []


def test_outcomes_from_before_they_were_indexed_are_found():
    for name, state in (("old", "failed"), ("open", "verifying")):
        Action.objects.filter(pk=logged(name, state=state).pk).update(outcome=f"{name}: QuotaExceeded")
    assert listed("q=quotaexc") == ["open"]

    migration = import_module("pools.actions.migrations.0008_index_old_outcomes")
    migration.index_old_outcomes(apps, SimpleNamespace(connection=connection))

    assert sorted(listed("q=quotaexc")) == ["old", "open"]


def test_any_number_of_hours_is_shown_as_chosen():
    assert (
        '<option value="48" selected>Last 48 hours</option>'
        in signed_in("viewer").get("/activity?hours=48").text
    )


@pytest.mark.parametrize("field", ["since", "until"])
@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00:00%2B23:59", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"]
)
def test_a_time_beyond_the_calendar_is_refused_by_name(field, time):
    client = signed_in("viewer")
    assert f"{field}: In UTC, that time is outside" in client.get(f"/activity?{field}={time}").text
    assert client.get(f"/activity.csv?{field}={time}").status_code == 400
    answer = Client(headers=bearer("viewer")).get(f"/api/v1/actions?{field}={time}")
    assert answer.status_code == 422
    assert field in answer.json()["error"]["message"]


def test_a_long_log_says_that_its_counts_stop_short(monkeypatch):
    monkeypatch.setattr(activity, "PAGE_SIZE", 2)
    monkeypatch.setattr(activity, "MOST_COUNTED", 3)
    for number in range(8):
        logged(f"pool-{number}", number)
    client = signed_in("viewer")
    first, last = client.get("/activity").text, client.get("/activity?page=4")
    assert "<b>3+</b>" in first
    assert "at least 5" in first
    assert [each.target for each in last.context["page"]] == ["pool-6", "pool-7"]
    assert "at least" not in last.text
