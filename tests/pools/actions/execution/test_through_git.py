"""An action that awaits its commit, on a real API server. The test itself applies the commit."""

import pytest
import yaml
from django.test import Client

from pools.access.models import Token
from pools.notifications.models import Delivery
from tests.support.people import bearer, selecting, signed_in
from topology.gitops import git_source

FLUX = {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
IMAGE = "kindest/node:v1.33.5-patched"
TEMPLATE = "DockerMachineTemplate"
FREEZE = "capi-dashboard.io/freeze"


@pytest.fixture
def flux(scene):
    scene.deployment(2)
    apply(scene, replicas=2)
    return scene


def apply(scene, **spec):
    pool = scene.pool
    manifest = {
        "apiVersion": pool["apiVersion"],
        "kind": pool["kind"],
        "metadata": {"name": scene.name, "namespace": scene.namespace, "labels": FLUX},
        "spec": pool["spec"] | spec,
    }
    path = scene.server.path(scene.kind, scene.namespace, scene.name)
    query = "?fieldManager=kustomize-controller&force=true"
    scene.server.request("PATCH", path + query, manifest, "application/apply-patch+yaml")


def point_to(scene, name):
    template = scene.pool["spec"]["template"]
    template["spec"]["infrastructureRef"]["name"] = name
    apply(scene, template=template)


def add_template(scene, name, image):
    old = scene.pool["spec"]["template"]["spec"]["infrastructureRef"]["name"]
    found = scene.server.get(TEMPLATE, scene.namespace, old)
    found["spec"]["template"]["spec"]["customImage"] = image
    scene.server.create(found | {"metadata": {"name": name, "namespace": scene.namespace}})


def ask_for_commit(scene, *arguments, **params):
    plan = scene.plan(*arguments, **params)
    codes = [each["code"] for each in plan["guards"] if each["code"] != "gitops"]
    response = scene.confirm(plan, via="git", acknowledge=codes)
    assert (response.status_code, response.json().get("state")) == (200, "awaiting_commit"), response.json()
    return plan


def get(scene, path):
    return Client(headers=scene.headers).get(path)


def changes(scene):
    return get(scene, "/api/v1/changes").json()["items"]


def test_a_read_only_dashboard_sends_nothing_and_verifies_what_arrives(flux, settings):
    settings.READ_ONLY = True
    plan = ask_for_commit(flux, "scale", replicas=4)

    assert plan["only_git"]["code"] == "read-only"
    assert (flux.work(plan).state, flux.replicas) == ("awaiting_commit", 2)
    (listed,) = changes(flux)
    assert (listed["due"], listed["applied_by"]["name"]) == (True, "flux-system/shop")
    assert listed["edits"][0]["changes"] == [{"steps": ["spec", "replicas"], "before": 2, "after": 4}]
    (fragment,) = yaml.safe_load_all(get(flux, "/api/v1/changes.yaml").content)
    assert fragment["spec"] == {"replicas": 4}

    apply(flux, replicas=4)
    assert flux.work(plan).state == "verifying"
    assert changes(flux) == []
    action = flux.finish(plan)

    assert (action.state, len(flux.machines())) == ("succeeded", 4)
    assert "written by kustomize-controller" in action.timeline.get(code="verifying").message
    assert flux.proxy.methods == {"GET"}


@pytest.mark.parametrize(("setting", "code"), [("READ_ONLY", "read_only"), ("GIT_ONLY", "only_git")])
def test_where_only_git_is_left_a_direct_write_is_refused(flux, settings, setting, code):
    setattr(settings, setting, True)
    plan = flux.plan("scale", replicas=4)

    assert flux.confirm(plan).json()["error"]["code"] == code
    assert flux.replicas == 2
    assert flux.confirm(plan, via="git").json()["state"] == "awaiting_commit"


def test_a_removal_cannot_go_through_git_since_its_mark_would_be_lost(flux, settings):
    machine = flux.machines()[0]
    plan = flux.plan("remove", machine)

    assert plan["commit"] is None
    assert flux.confirm(plan, via="git").json()["error"]["code"] == "not_in_git"
    settings.GIT_ONLY = True
    assert [each["code"] for each in flux.ask("remove", machine).json()["guards"]][:1] == ["git-only"]
    assert flux.plan("replace", machine)["only_git"] is None


def test_a_pool_that_is_not_in_git_stays_blocked_when_read_only(scene, settings):
    settings.READ_ONLY = True
    plan = scene.deployment(1).ask("scale", replicas=2).json()

    assert (plan["allowed"], plan["commit"]) == (False, None)
    assert scene.confirm(plan, via="git").json()["error"]["code"] == "blocked"


def test_a_plain_helm_release_is_not_git(scene, settings):
    scene.deployment(1).annotate("meta.helm.sh/release-name", "shop")
    settings.GIT_ONLY = True
    plan = scene.plan("scale", replicas=2)

    assert (plan["commit"], plan["only_git"]) == (None, None)
    assert "gitops" in [each["code"] for each in plan["guards"]]
    settings.READ_ONLY = True
    assert not scene.ask("scale", replicas=2).json()["allowed"]


def test_a_freeze_holds_the_change_until_it_is_lifted(flux):
    plan = ask_for_commit(flux, "change", image=IMAGE)
    flux.annotate(FREEZE, "The sale")
    flux.work(plan)

    (listed,) = changes(flux)
    assert not listed["due"]
    assert "The sale" in listed["hold"]
    assert get(flux, "/api/v1/changes.yaml?due=true").content == b"# There is nothing to commit.\n"
    page = get(flux, f"/actions/{plan['id']}").text
    assert "Do not commit it now" in page
    assert "Commit this change" not in page

    flux.annotate(FREEZE, None)
    flux.work(plan)
    assert changes(flux)[0]["due"]
    assert "Commit this change" in get(flux, f"/actions/{plan['id']}").text


def test_a_change_that_no_worker_checks_is_not_due(flux):
    flux.age(ask_for_commit(flux, "scale", replicas=3), "due")

    assert [(each["due"], each["hold"][:9]) for each in changes(flux)] == [(False, "No worker")]


def test_a_change_whose_author_has_lost_the_role_is_held(flux):
    plan = ask_for_commit(flux, "scale", replicas=3)
    flux.headers = bearer("viewer", name="reader")
    Token.objects.filter(name="deploys").delete()
    flux.work(plan)

    assert "no longer works" in changes(flux)[0]["hold"]


def test_a_scale_down_is_held_once_it_would_delete_another_machine(flux):
    apply(flux, deletion={"order": "Oldest"})
    flux.controllers.settle()
    first, second = flux.machines()
    flux.annotate("cluster.x-k8s.io/delete-machine", machine=first)
    plan = ask_for_commit(flux, "scale", replicas=1)
    assert plan["removes"] == [first]

    flux.annotate("cluster.x-k8s.io/delete-machine", None, machine=first)
    flux.annotate("cluster.x-k8s.io/delete-machine", machine=second)
    assert f"they are now {second}" in flux.work(plan).commit_hold

    apply(flux, replicas=1)
    assert flux.finish(plan).state == "diverged"


def test_machines_that_came_during_the_wait_are_not_taken_for_the_result(flux):
    plan = ask_for_commit(flux, "change", image=IMAGE)
    apply(flux, replicas=3)
    flux.controllers.settle()
    before = flux.machines()

    assert sorted(each.name for each in flux.work(plan).plan.members) == sorted(before)
    add_template(flux, "named-by-hand", IMAGE)
    point_to(flux, "named-by-hand")
    action = flux.finish(plan)

    assert action.state == "succeeded", action.outcome
    assert "3 machines replaced" in action.outcome
    assert not set(before) & set(flux.machines())


def test_a_template_with_another_image_is_no_success(flux):
    plan = ask_for_commit(flux, "change", image=IMAGE)
    name = plan["commit"]["edits"][0]["name"]
    original = flux.pool["spec"]["template"]["spec"]["infrastructureRef"]["name"]
    point_to(flux, name)

    assert f"Still missing: {TEMPLATE} {name}" in flux.work(plan).outcome
    point_to(flux, original)
    add_template(flux, name, "kindest/node:v1.33.5-other")
    point_to(flux, name)
    action = flux.work(plan)

    assert (action.state, action.written_at) == ("diverged", None)
    assert "customImage" in action.outcome


def test_another_count_ends_the_wait(flux):
    plan = ask_for_commit(flux, "scale", replicas=4)
    apply(flux, replicas=3)

    action = flux.work(plan)
    assert action.state == "diverged"
    assert "is now 3, and not 4" in action.outcome


def test_our_own_direct_write_does_not_pass_for_the_commit(flux):
    plan = ask_for_commit(flux, "scale", replicas=4)
    flux.do("scale", replicas=4)

    action = flux.work(plan)
    assert (action.state, action.outcome[:13]) == ("cancelled", "Superseded by")


def test_one_field_awaits_one_commit_until_that_is_cancelled(flux, settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:9/never-sent"
    first, second = ask_for_commit(flux, "scale", replicas=4), flux.plan("scale", replicas=5)

    assert flux.confirm(second, via="git").json()["error"]["code"] == "busy"
    assert flux.confirm(first, via="git").json()["error"]["code"] == "already_confirmed"
    assert flux.post(f"/{first['id']}/cancel", headers=bearer("viewer")).status_code == 403
    assert flux.post(f"/{first['id']}/cancel").json()["state"] == "cancelled"
    assert flux.confirm(second, via="git").status_code == 200
    told = Delivery.objects.filter(event="action.awaits_commit")
    assert told.count() == 2
    assert [each["id"] for each in changes(flux)] == [second["id"]]

    apply(flux, replicas=4)
    assert (flux.work(first).state, flux.logged(first).due) == ("cancelled", None)


def test_a_team_learns_that_flux_is_failing_and_not_what_it_says_of_others(flux, mirrored, monkeypatch):
    ready = {"type": "Ready", "status": "False", "message": "MachinePool/bank-vault dry-run failed"}

    def fetch(kind, namespace, name):
        return {"kind": kind, "metadata": {"namespace": namespace, "name": name}, "status": status}

    for module in ("planning.planner", "execution.await_commit"):
        target = f"pools.actions.{module}.read_git_source"
        monkeypatch.setattr(target, lambda _, owner, edited: git_source(owner, fetch, edited))
    mirrored(server=flux.proxy).load(flux.server.list("Cluster", flux.namespace)).store()
    flux.headers, status = bearer("operator", selecting("!absent")), {}
    plan = ask_for_commit(flux, "scale", replicas=4)
    status["conditions"] = [ready]
    flux.work(plan)

    preview = flux.plan("scale", replicas=5)["commit"]["source"]["trouble"]
    assert "is failing" in preview and "bank" not in preview
    team, admin = signed_in("viewer", selecting("!absent")), signed_in("admin")
    own = f"/actions/{plan['id']}"
    for path in (own, f"/api/v1{own}", "/api/v1/changes", "/api/v1/changes.yaml"):
        told = team.get(path).text
        assert "is failing" in told and "bank" not in told, path
        assert "is failing: MachinePool/bank-vault" in admin.get(path).text, path

    flux.age(plan, "deadline")
    assert "is failing" in flux.work(plan).outcome
    sent = " ".join(Delivery.objects.values_list("body", flat=True))
    assert "bank" not in team.get(own).text + team.get("/activity?format=csv").text + sent


def test_a_commit_that_never_comes_ends_without_effect(flux):
    plan = ask_for_commit(flux, "scale", replicas=4)
    flux.age(plan, "deadline")

    assert flux.work(plan).state == "no_effect"
    assert changes(flux) == []
