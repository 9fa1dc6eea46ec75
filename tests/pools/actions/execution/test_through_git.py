"""An action that awaits its commit, on a real API server. The test itself applies the commit."""

from datetime import datetime, timedelta

import pytest
import yaml
from django.test import Client
from django.utils import timezone

from pools.access.models import Token
from pools.actions.models import Action
from pools.history.models import HistoryEntry
from pools.notifications.models import Delivery
from tests.support.people import bearer, selecting, signed_in
from tests.support.timeline import gone
from tests.support.waiting import wait_for
from topology.gitops import GitSource, git_source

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


def edit_by_hand(scene, manager, **spec):
    path = scene.server.path(scene.kind, scene.namespace, scene.name)
    scene.server.request("PATCH", f"{path}?fieldManager={manager}", {"spec": spec})


def replace_machines(scene, *names):
    """As a health check would. Returns the new ones, once they are older than whatever comes next."""
    before = scene.machines()
    for name in names:
        scene.server.delete("Machine", scene.namespace, name)
    scene.controllers.settle()
    wait_for_the_next_second(scene)
    return sorted(set(scene.machines()) - set(before))


def wait_for_the_next_second(scene):
    made = max(
        each["metadata"]["creationTimestamp"] for each in scene.server.list("Machine", scene.namespace)
    )
    wait_for(lambda: timezone.now() > datetime.fromisoformat(made) + timedelta(seconds=1))


def told(event="action.commit_stuck"):
    return [each.body for each in Delivery.objects.filter(event=event).order_by("pk")]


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
    assert len(told("action.awaits_commit")) == 2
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


@pytest.mark.parametrize("manager", ["kubectl-edit", "cluster-autoscaler"])
def test_a_value_that_git_did_not_bring_is_no_success_and_its_commit_is_still_due(flux, manager):
    plan = ask_for_commit(flux, "scale", replicas=3)
    edit_by_hand(flux, manager, replicas=3)
    flux.controllers.settle()
    action = flux.work(plan)

    assert (action.state, changes(flux)[0]["due"]) == ("awaiting_commit", True)
    assert f"set by {manager}" in action.outcome
    apply(flux, replicas=3)
    assert flux.finish(plan).state == "succeeded"


def test_machines_that_an_edit_by_hand_brought_count_once_it_is_committed(flux):
    plan = ask_for_commit(flux, "rollout")
    edit_by_hand(flux, "kubectl-edit", rollout={"after": plan["commit"]["edits"][0]["changes"][0]["after"]})
    flux.work(plan)
    replace_machines(flux, *flux.machines())
    apply(flux)

    assert flux.finish(plan).state == "succeeded"


def test_kubectl_apply_counts_as_the_commit(flux):
    plan = ask_for_commit(flux, "scale", replicas=3)
    edit_by_hand(flux, "kubectl-client-side-apply", replicas=3)

    assert flux.finish(plan).state == "succeeded"


def test_a_direct_write_that_git_undid_does_not_hide_the_commit(flux):
    plan = ask_for_commit(flux, "scale", replicas=4)
    flux.do("scale", replicas=3)
    apply(flux, replicas=4)

    assert flux.finish(plan).state == "succeeded"


@pytest.mark.parametrize("gap", ["no worker", "held"])
def test_machines_that_came_unchecked_do_not_pass_for_the_rollouts_result(flux, gap):
    plan = ask_for_commit(flux, "rollout")
    if gap == "held":
        flux.annotate(FREEZE, "The sale")
    replace_machines(flux, *flux.machines())
    if gap == "held":
        flux.work(plan)
    after = plan["commit"]["edits"][0]["changes"][0]["after"]
    apply(flux, rollout=flux.pool["spec"].get("rollout", {}) | {"after": after})
    flux.work(plan)

    action = flux.work(plan)
    assert (action.state, "2 old machines" in action.outcome) == ("verifying", True), action.outcome
    assert ("The sale" in action.timeline.get(code="verifying").message) == (gap == "held")


def test_a_rollout_by_time_does_not_wait_for_a_control_plane_machine_made_since(scene):
    scene.deployment(1)
    scene.kind, scene.name = "KubeadmControlPlane", "shop-control-plane"
    apply(scene)
    plan = ask_for_commit(scene, "rollout")
    wait_for(lambda: timezone.now() > scene.logged(plan).plan.at + timedelta(seconds=1))
    apply(scene, replicas=3)
    scene.controllers.settle()
    assert len(scene.work(plan).plan.members) == 3
    after = plan["commit"]["edits"][0]["changes"][0]["after"]
    apply(scene, rollout=scene.pool["spec"].get("rollout", {}) | {"after": after})
    scene.work(plan)

    assert "1 old machine to be replaced" in scene.work(plan).outcome


def test_a_scale_down_says_so_if_it_takes_a_machine_that_came_in_the_wait(flux):
    apply(flux, deletion={"order": "Newest"})
    flux.controllers.settle()
    wait_for_the_next_second(flux)
    (shown,) = replace_machines(flux, flux.machines()[0])
    plan = ask_for_commit(flux, "scale", replicas=1)
    assert plan["removes"] == [shown]
    (successor,) = replace_machines(flux, shown)
    flux.work(plan)
    apply(flux, replicas=1)
    action = flux.finish(plan)

    assert action.state == "diverged"
    assert f"{successor} went, which the preview did not name" in action.outcome


def test_a_scale_down_succeeds_though_a_machine_that_stays_changed_in_the_wait(scene):
    flux = scene.machine_pool(2)
    apply(flux, replicas=2)
    plan = ask_for_commit(flux, "scale", replicas=1)
    assert len(plan["may_remove"]) == 2
    for name in flux.machines():
        flux.server.patch("Machine", flux.namespace, name, {"spec": {"failureDomain": "elsewhere"}})
    flux.work(plan)
    apply(flux, replicas=1)

    assert flux.finish(plan).state == "succeeded"


def test_a_freeze_also_holds_the_rest_of_half_a_change(flux):
    plan = ask_for_commit(flux, "change", image=IMAGE)
    point_to(flux, plan["commit"]["edits"][0]["name"])
    assert flux.work(plan).commit_hold == ""
    flux.annotate(FREEZE, "The sale")

    assert "The sale" in flux.work(plan).commit_hold


def test_a_change_is_held_once_it_would_need_another_field_too(flux):
    flux.annotate("cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size", "1")
    flux.annotate("cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size", "4")
    plan = ask_for_commit(flux, "set-bounds", min=1, max=6)
    flux.annotate("cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size", "2")

    assert "min-size" in flux.work(plan).commit_hold


def test_someone_is_told_once_of_each_thing_that_keeps_a_commit_away(flux, settings, monkeypatch):
    settings.WEBHOOK_URL = "http://127.0.0.1:9/never-sent"
    plan = ask_for_commit(flux, "change", image=IMAGE)

    def expect(*words):
        flux.work(plan)
        flux.work(plan)
        assert [word in each for word, each in zip(words, told(), strict=True)] == [True] * len(words)

    flux.proxy.down = True
    expect()
    flux.proxy.down = False
    flux.annotate(FREEZE, "The sale")
    expect("The sale")
    flux.annotate(FREEZE, None)
    source = GitSource(trouble="Flux is suspended.")
    monkeypatch.setattr("pools.actions.execution.await_commit.read_git_source", lambda *_: source)
    expect("The sale", "suspended")
    flux.age(plan, "at")
    expect("The sale", "suspended", "for a day")


def test_many_waits_are_checked_in_turn(flux):
    plan = ask_for_commit(flux, "scale", replicas=4)
    fields = Action.objects.filter(pk=plan["id"]).values().get()
    del fields["id"]
    Action.objects.bulk_create(Action(**fields) for _ in range(199))

    assert timedelta(seconds=60) < flux.work(plan).due - timezone.now() < timedelta(seconds=120)


def test_a_machine_that_went_before_its_commit_was_noticed_is_put_down_to_the_action(flux, mirror_of):
    mirror = mirror_of(flux.server, flux.namespace).catch_up()
    plan = ask_for_commit(flux, "scale", replicas=1)
    apply(flux, replicas=1)
    mirror.catch_up()
    while len(flux.machines()) > 1:
        flux.controllers.step()
        mirror.catch_up()
    wait_for(gone)
    mirror.stop()
    flux.work(plan)

    ((name, life),) = gone().items()
    assert (life.action_id, life.by) == (plan["id"], "deploys (token)")
    assert "by deploys (token)" in HistoryEntry.objects.get(machine_id=life.id, text__startswith="Gone").text
    assert name in flux.finish(plan).outcome


def test_a_topology_is_scaled_and_upgraded_by_one_commit(scene):
    scene.topology(web=1)
    pool = scene.kind, scene.name
    scene.kind, scene.name = "Cluster", "shop"
    apply(scene)
    upgrade = ask_for_commit(scene, "upgrade", version="v1.33.9")
    scene.kind, scene.name = pool
    scale = ask_for_commit(scene, "scale", replicas=2)
    assert [scene.work(each).commit_hold for each in (upgrade, scale)] == ["", ""]
    scene.kind, scene.name = "Cluster", "shop"
    topology = scene.pool["spec"]["topology"] | {"version": "v1.33.9"}
    topology["workers"]["machineDeployments"][0]["replicas"] = 2
    apply(scene, topology=topology)

    assert [scene.work(each).state for each in (upgrade, scale)] == ["verifying"] * 2
    assert [scene.finish(each).state for each in (upgrade, scale)] == ["succeeded"] * 2
