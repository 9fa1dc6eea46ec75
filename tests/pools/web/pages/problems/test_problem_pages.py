"""The Problems pages, "Needs attention", the API and the metrics, with a real Redis."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.test import Client

from pools.history.models import HistoryEntry
from tests.support.objects import Fleet, set_condition
from tests.support.pages import links_of, text_of
from tests.support.people import bearer, signed_in
from tests.support.problems import acknowledge_all, kubelet_says, revive, sick_fleet
from tests.support.timeline import Worker, kill_node


class Morning:
    """One complaint in two teams' clusters, a cluster's own problem, and a dead Node that came back."""

    def __init__(self, mirror):
        self.start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=10)
        self.shop = sick_fleet(self.start, pools=8, control_plane=True)
        self.blog, self.lab = sick_fleet(self.start, "blog", "web"), Fleet("lab", "web")
        self.blog.cluster["metadata"]["labels"]["team"] = "web"
        status = self.lab.cluster["status"]
        status["failureMessage"] = "<b>no</b> load balancer"
        # A cluster that is known to answer would be only degraded.
        status["conditions"] = [
            each for each in status["conditions"] if each["type"] != "RemoteConnectionProbe"
        ]
        self.node = self.lab.machines(self.lab.deployment("gpu", 2))[0]
        kubelet_says(self.node, self.start, "the container runtime is down")
        self.worker = Worker(now=self.start).see(self.objects, 0).wait(20)
        revive(self.node, self.worker.now)
        self.worker.see(self.objects)
        mirror.load(self.objects)

    @property
    def objects(self):
        return self.shop.objects + self.blog.objects + self.lab.objects

    def look_again(self):
        self.worker.now = datetime.now(UTC)
        self.worker.see(self.objects, 0)


@pytest.fixture
def morning(db, mirrored):
    return Morning(mirrored())


def listed(client, **query):
    reply = client.get("/api/v1/problems", query)
    assert reply.status_code == 200, reply.text
    return reply.json()["items"]


def shared(client):
    return next(each for each in listed(client) if each["code"] == "node-not-ready")


def post(client, problem, what, **body):
    return client.post(f"/api/v1/problems/{problem['id']}/{what}", body, "application/json")


def test_one_cause_is_one_row_everywhere_and_the_totals_agree(morning):
    viewer = signed_in("viewer")
    cluster, many = listed(viewer)
    assert (cluster["code"], cluster["level"]) == ("cluster-infrastructure", "failed")
    assert (many["pools"], many["control_planes"], many["clusters"]) == (11, 1, 2)
    assert many["places"][0]["name"] == "shop-plane"
    fleet, page = viewer.get("/"), viewer.get("/problems")
    for response in (fleet, page):
        assert text_of(response).count("1 control plane and 10 other pools in 2 clusters") == 1
        assert many["url"] in links_of(response) and "<b>no</b>" not in response.text
    assert fleet.text.count('id="alarm-') == 2
    assert "2 problems in 11 pools and 1 cluster." in text_of(fleet)
    assert "Pools that need attention 11 11 degraded and 1 cluster" in text_of(fleet)
    assert "2 open. In the last 24 hours, 2 of these opened and 1 closed." in text_of(page)
    metrics = viewer.get("/metrics").text
    assert 'problems_open{acknowledged="false",level="degraded"} 1.0' in metrics
    assert metrics.count("capi_dashboard_problem_opened_timestamp_seconds{") == 12


def test_a_scope_or_a_selector_leaves_only_that_part_of_the_reach(morning):
    web = signed_in("viewer", "local/web")
    assert shared(web)["pools"] == 2
    for path in ("/", "/problems", shared(web)["url"], "/api/v1/problems", "/metrics"):
        assert "shop" not in web.get(path).text
    assert [each["pools"] for each in listed(signed_in("viewer"), selector="team=web")] == [2]


def test_closed_problems_by_period_and_what_was_open_at_a_past_moment(morning):
    viewer, then = signed_in("viewer"), (morning.start + timedelta(seconds=10)).isoformat()
    (closed,) = listed(viewer, state="closed")
    assert closed["ending"] == "recovered"
    assert listed(viewer, state="closed", since=(morning.start + timedelta(hours=1)).isoformat()) == []
    assert listed(viewer, state="closed", at=then) == []
    assert closed["id"] in [each["id"] for each in listed(viewer, at=then)]
    assert listed(viewer, at=(morning.start - timedelta(seconds=1)).isoformat()) == []
    assert (
        "It recovered" in (text := text_of(viewer.get("/problems?hours=12"))) and "lasted 21 seconds" in text
    )
    assert "None closed in this period" in text_of(viewer.get("/problems?hours=8"))
    assert "3 open" in text_of(viewer.get("/problems", {"at": then}))
    for query in ("at=soon", "at=0001-01-01", "at=2999-01-01", "hours=x"):
        assert viewer.get(f"/problems?{query}").status_code == 400


def test_an_acknowledged_problem_sinks_with_who_and_why_and_health_stays(morning):
    person = signed_in("on-call")
    worst, healths = listed(person)[0], person.get("/api/v1/clusters").json()
    for _ in range(2):
        reply = person.post(
            f"{worst['url']}/acknowledge", {"do": "acknowledge", "note": " Vendor\r\ncalled "}
        )
        assert (reply.status_code, reply["Location"]) == (302, "/problems")
    assert HistoryEntry.objects.filter(kind="problem-acknowledged").count() == 1
    assert [(each["id"] == worst["id"], each["acknowledged"]) for each in listed(person)] == [
        (False, False),
        (True, True),
    ]
    for path in ("/", "/problems"):
        text = text_of(person.get(path))
        assert (
            text.index("PLEG")
            < text.index(f"Acknowledged by {person.user.username}")
            < text.index("Vendor called")
        )
    assert person.get("/api/v1/clusters").json() == healths
    assert post(person, worst, "unacknowledge").json()["acknowledged"] is False


@pytest.mark.parametrize("change", ["flicker", "another machine", "another pool"])
def test_it_returns_if_it_worsens_and_not_for_a_flicker(morning, change):
    script = Client(headers=bearer("on-call"))
    assert post(script, shared(script), "acknowledge", note="Known").json()["acknowledged"]
    first, second = morning.blog.machines(morning.blog.find("MachineDeployment", "blog-0"))
    if change == "flicker":
        revive(first, morning.start)
        morning.look_again()
    kubelet_says({"flicker": first, "another machine": second}.get(change, morning.node), morning.start)
    morning.look_again()
    assert shared(script)["acknowledged"] is (change == "flicker")


def test_a_silence_ends_at_its_time(morning):
    script, until = Client(headers=bearer("on-call")), datetime.now(UTC) + timedelta(hours=1)
    problem = post(script, shared(script), "silence", note="Patching", until=until.isoformat()).json()
    assert problem["acknowledged"] and problem["acknowledgement"]["until"]
    later = listed(script, at=(until + timedelta(seconds=1)).isoformat())
    assert not any(each["acknowledged"] for each in later)


def test_on_call_acknowledges_only_their_own_part(morning):
    web, everyone = signed_in("on-call", "local/web"), signed_in("viewer")
    assert post(everyone, shared(everyone), "acknowledge", note="Mine").status_code == 403
    assert "Acknowledge or silence" not in everyone.get("/problems").text
    assert post(web, shared(web), "acknowledge", note="Ours").json()["acknowledged"]
    assert not shared(everyone)["acknowledged"]
    assert "Ours" not in signed_in("viewer", "local/default").get("/problems").text


def test_a_refused_form_keeps_its_note_and_changes_nothing(morning):
    person = signed_in("on-call")
    problem, (closed,) = shared(person), listed(person, state="closed")
    for target, form, status, words in (
        (problem, {"do": "silence", "until": "2020-01-01T00:00"}, 400, "must end in the future"),
        (problem, {"as_of": "2020-01-01T00:00"}, 409, "has got worse"),
        (closed, {}, 409, "has closed"),
    ):
        reply = person.post(f"{target['url']}/acknowledge", {"note": "My words", **form})
        assert reply.status_code == status and words in reply.text
        assert target is closed or 'value="My words"' in reply.text
    assert post(person, problem, "acknowledge", note="x" * 251).status_code == 422
    assert not shared(person)["acknowledged"]


def test_the_next_step_is_an_action_only_for_those_who_may_take_it(morning):
    kubelet_says(morning.node, morning.start, "the container runtime is down")
    set_condition(morning.lab.cluster, "RemoteConnectionProbe", "True")
    morning.look_again()
    replace = "/actions/new?action=replace&management=local&namespace=web&kind=machine&name=gpu-a-0"
    assert replace in links_of(signed_in("on-call").get("/problems"), "open")
    assert "/machines/local/web/gpu-a-0" in links_of(signed_in("viewer").get("/problems"), "open")


def test_replacing_a_machine_whose_node_works_is_not_the_next_step(morning):
    for type in ("Ready", "AgentInstalled"):
        set_condition(morning.node, type, "False", "NotReady", "no agent")
    morning.look_again()
    page = signed_in("on-call").get("/problems")
    assert "no agent”. The Node is ready, and runs Pods." in text_of(page)
    assert not [link for link in links_of(page, "open") if "action=replace" in link and "gpu-a-0" in link]


@pytest.mark.parametrize("path", ["/", "/problems", "/wall/content"])
def test_an_acknowledgement_changes_the_revision_of_each_page_that_shows_it(morning, path):
    on_call, states = signed_in("on-call"), []
    for what in ("acknowledge", "unacknowledge", "acknowledge"):
        states.append(on_call.get(path).headers["X-Revision"])
        assert post(on_call, shared(on_call), what, note="Looking").status_code == 200
    assert states[0] != states[1] != states[2]


def test_a_form_covers_only_the_faults_that_it_showed(morning):
    person = signed_in("on-call")
    problem = shared(person)
    kubelet_says(
        morning.blog.machines(morning.blog.find("MachineDeployment", "blog-0"))[1], datetime.now(UTC)
    )
    morning.look_again()
    as_of = re.search(r'name="as_of" value="(.*?)"', person.get(problem["url"]).text)[1]
    assert datetime.fromisoformat(as_of) > datetime.fromisoformat(problem["as_of"])

    reply = person.post(f"{problem['url']}/acknowledge", {"note": "Known", "as_of": problem["as_of"]})

    assert reply["Location"] == problem["url"]
    # The new fault leaves its pool with no ready machine, so the other one there has got worse too.
    assert "2 of 12 faults not acknowledged" in text_of(person.get(problem["url"]))


def test_saving_a_silences_note_keeps_its_end(morning):
    person, until = signed_in("on-call"), datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    problem = post(person, shared(person), "silence", note="Patching", until=until.isoformat()).json()
    assert 'value="Patching"' in person.get(problem["url"]).text
    person.post(f"{problem['url']}/acknowledge", {"do": "acknowledge", "note": "Patching the kernel"})
    given = shared(person)["acknowledgement"]
    assert (given["note"], datetime.fromisoformat(given["until"])) == ("Patching the kernel", until)


def test_what_history_has_not_recorded_is_listed_from_the_mirror(db, mirrored):
    fleet, viewer, now = Fleet(), signed_in("viewer"), datetime.now(UTC)
    first, second, _ = fleet.machines(fleet.deployment("web", 3))
    kill_node(first, now)
    mirror = mirrored()
    mirror.load(fleet.objects)
    text = text_of(viewer.get("/problems"))
    assert "Not recorded yet" in text and "web-a-0 is not ready" in text and "No open problems" not in text
    assert 'problems_open{acknowledged="false",level="degraded"} 1.0' in viewer.get("/metrics").text

    Worker(now=now).see(fleet.objects, 0)
    acknowledge_all(now)
    assert viewer.get("/api/v1/problems").json()["unrecorded"] == []

    revive(first, now)
    kill_node(second, now)
    mirror.put(first, second)
    (missing,) = viewer.get("/api/v1/problems").json()["unrecorded"]
    assert "web-a-1 is not ready" in missing["message"]
    assert "Not acknowledged as it is now" in text_of(viewer.get("/"))


def test_an_open_page_follows_an_unrecorded_fault_that_changes_no_words(db, mirrored):
    fleet, viewer, now = Fleet(), signed_in("viewer"), datetime.now(UTC)
    *dead, last, other = fleet.machines(fleet.deployment("web", 31))
    for each in (*dead, last):
        kill_node(each, now)
    mirror = mirrored().load(fleet.objects, now)
    Worker(now=now).see(fleet.objects, 0)
    page = viewer.get("/problems")
    assert "Not recorded yet" not in page.text

    revive(last, now)
    kill_node(other, now)
    mirror.put(last, other)
    assert "Not recorded yet" in viewer.get("/problems", headers={"X-Revision": page["X-Revision"]}).text


def test_a_cluster_that_only_a_pools_label_selects_is_not_called_unrecorded(morning, mirrored):
    morning.lab.find("MachineDeployment", "gpu")["metadata"]["labels"]["team"] = "ml"
    mirrored().load(morning.objects)
    reply = signed_in("viewer").get("/api/v1/problems?selector=team=ml").json()
    assert (
        reply["unrecorded"] == []
        and signed_in("viewer").get("/api/v1/pools?selector=team=ml").json()["count"] == 1
    )
