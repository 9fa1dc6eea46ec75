"""What the dialog and the pages say of bounds, their return and the autoscaler."""

from datetime import UTC, datetime, timedelta

import pytest
from django.http import QueryDict

from capi_dashboard.demo import keys
from pools.actions.models import Action, ScheduledReturn
from pools.worker.actions import advance_return
from tests.support.objects import Fleet, annotate
from tests.support.pages import text_of
from tests.support.people import signed_in
from topology.records import AutoscalerReport, read

MIN, MAX = keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX


@pytest.fixture
def web(scene):
    scene.deployment(3).change({"metadata": {"annotations": {MIN: "3", MAX: "5"}}})
    return scene


def preview(client, query):
    return client.post("/actions/new", query, headers={"HX-Request": "true"})


def follow(client, link, **typed):
    return preview(client, dict(QueryDict(link.url.partition("?")[2]).lists()) | typed)


def confirm(client, shown):
    action, draft = shown.context["action"], shown.context["draft"]
    typed = {"reason": draft.reason or "The sale", "acknowledge": shown.context["codes"], "then": draft.then}
    return client.post(f"/actions/{action.id}/confirm", typed, headers={"HX-Request": "true"})


def test_a_higher_minimum_leads_on_to_the_scale_with_nothing_to_type(web):
    client, target = signed_in("operator"), {"management": "local", "namespace": web.namespace}
    target |= {"action": "set-bounds", "kind": web.kind.lower(), "name": web.name}
    first = preview(client, target | {"param-min": "6", "param-max": "9"})
    assert "may add none" in text_of(first) and "you can scale too" in text_of(first)
    assert "Scale instead" not in text_of(first)
    confirm(client, follow(client, confirm(client, first).context["step_after"]))
    assert (web.replicas, Action.objects.get(action="scale").reason) == (6, "The sale")


def test_a_removal_that_the_bounds_block_leads_to_them_and_back(web):
    client, machine = signed_in("operator"), web.machines()[0]
    target = {"management": "local", "namespace": web.namespace, "kind": "machine", "name": machine}
    blocked = preview(client, target | {"action": "remove"})
    assert "Set bounds first" in text_of(blocked) and "Replace instead" in text_of(blocked)
    bounds = follow(client, blocked.context["steps_before"][0])
    assert 'name="then"' in bounds.text
    again = follow(client, confirm(client, bounds).context["step_after"]).context["plan"]
    assert (again.allowed, again.request.action, again.request.names) == (True, "remove", (machine,))


def test_the_pools_page_says_when_a_return_is_late_overtaken_or_dropped(web, mirrored):
    now = datetime.now(UTC)
    plan = web.do("set-bounds", max=9, until=(now + timedelta(hours=3)).isoformat())
    web.finish(plan)
    local = mirrored(server=web.server)

    def page(role="viewer"):
        kinds = ("Cluster", "MachineDeployment")
        local.load([each for kind in kinds for each in web.server.list(kind, web.namespace)])
        return text_of(signed_in(role).get(f"/pools/local/{web.namespace}/machinedeployment/{web.name}"))

    ScheduledReturn.objects.update(at=now - timedelta(minutes=5), due=now)
    assert "The return is late" in page() and "Restore now" not in page()
    assert "No worker has taken it up" in text_of(signed_in("viewer").get(plan["url"]))
    assert "Restore now" in page("operator")

    web.age(plan, "at")
    web.annotate(MAX, "7")
    assert "someone has edited the bounds since" in page()
    advance_return(plan["id"])
    assert "were not put back. Someone has since edited" in page()


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("backoff", "Backing off, for 12 minutes"),
        ("backoff", "It says “No <b>quota</b>”"),
        ("stale", "Not known: its last report was 12 minutes ago"),
        ("unread", "Not read No <b>quota</b>"),
        ("idle", "at its maximum of 3"),
    ],
)
def test_the_pools_page_gives_the_autoscalers_status(viewer, mirrored, state, words):
    fleet, now = Fleet(), datetime.now(UTC)
    pool = fleet.deployment()
    annotate(pool, MAX, "3")
    meta, since = AutoscalerReport.meta_for(read(pool)), now - timedelta(minutes=12)
    report = AutoscalerReport(meta=meta, state=state, since=since, message="No <b>quota</b>")
    local, address = (
        mirrored().load([*fleet.objects, report], now=now),
        "/pools/local/default/machinedeployment/web",
    )
    assert words in text_of(viewer.get(address))
    local.fail()
    assert "Autoscaler's status Not known, since the data is stale" in text_of(viewer.get(address))
