"""An action offers a commit where Git applies its fields, and only there."""

import json

import pytest

from tests.support.campaigning import FLUX
from tests.support.objects import CORE, VERSION, Fleet, ago, annotate, put
from tests.support.planning import add_class, add_topology, guard, levels, plan_for
from tests.support.rollbacks import Watched, new_template
from topology.records import GitOps, fields, keys, read

OWNER = GitOps("Flux", "Kustomization", "flux-system/shop")
NEXT = VERSION.rpartition(".")[0] + ".99"
ENTRY = "spec.topology.workers.machineDeployments.[web]"
GROUP = {"minSize": 1, "maxSize": 9, "awsLaunchTemplate": {"ami": {"id": "ami-1"}}}


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    fleet.plane["spec"]["version"] = fleet.plane["status"]["version"] = NEXT
    return fleet


def applied(raw, *paths, by="kustomize-controller", operation="Apply"):
    owned = {}
    for path in paths:
        section = owned
        for step in fields.as_managed(fields.dotted(path) if isinstance(path, str) else path):
            section = section.setdefault(step, {})
    entry = {"manager": by, "operation": operation, "apiVersion": raw["apiVersion"], "time": ago(days=1)}
    raw["metadata"].setdefault("managedFields", []).append(entry | {"fieldsV1": owned})


def in_git(raw, *paths, name="shop"):
    raw["metadata"]["labels"] |= FLUX | {"kustomize.toolkit.fluxcd.io/name": name}
    applied(raw, "spec.clusterName", *paths)
    return raw


def edits(plan):
    assert plan.commit, plan.guards
    assert (plan.commit.owner, plan.applied_by, levels(plan)["gitops"]) == (OWNER, OWNER, "warn")
    return {(edit.kind, each.path): each.after for edit in plan.commit.edits for each in edit.changes}


def is_direct(plan):
    return plan.allowed and not (plan.commit or plan.applied_by or "gitops" in levels(plan))


@pytest.mark.parametrize(
    ("action", "params"),
    [
        ("scale", {"replicas": 5}),
        ("set-bounds", {"min": 1, "max": 9}),
        ("set-strategy", {"max_surge": "2"}),
        ("upgrade", {"version": NEXT}),
        ("change", {"image": "kindest/node:new"}),
        ("rollout", {}),
    ],
)
def test_only_a_pool_from_git_gets_a_commit_whatever_its_cluster_and_template_come_from(
    fleet, action, params
):
    web = fleet.deployment()
    in_git(fleet.cluster, name="other")
    in_git(fleet.infra(web), name="templates")
    assert is_direct(plan_for(fleet, action, web, **params))
    in_git(web, "spec.replicas")
    plan = plan_for(fleet, action, web, **params)
    assert edits(plan)
    assert [each.name for each in plan.commit.edits] == [each.ref.name for each in plan.writes]


def test_replicas_that_git_leaves_out_are_written_directly_unless_taken_from_it_by_hand(fleet):
    web = in_git(fleet.deployment())
    assert is_direct(plan_for(fleet, "scale", web, replicas=5))
    applied(web, "spec.replicas", by="kubectl", operation="Update")
    assert edits(plan_for(fleet, "scale", web, replicas=5))


def test_each_entry_of_a_topology_is_judged_by_itself(fleet):
    web, batch, added = (fleet.deployment(name) for name in ("web", "batch", "added"))
    for pool in (web, batch, added):
        add_topology(fleet, pool, replicas=3)
    add_class(fleet)
    in_git(fleet.cluster, f"{ENTRY}.replicas", f"{ENTRY}.class".replace("web", "batch"))
    assert edits(plan_for(fleet, "scale", web, replicas=5))
    assert is_direct(plan_for(fleet, "scale", batch, replicas=5))
    assert edits(plan_for(fleet, "rollout", batch))
    assert is_direct(plan_for(fleet, "rollout", added))


def test_labels_that_a_topology_passes_on_do_not_put_its_pool_in_git(fleet):
    web = fleet.deployment()
    add_topology(fleet, web)
    web["metadata"]["labels"] |= FLUX
    assert read(web).gitops is None
    in_git(fleet.cluster, f"{ENTRY}.class")
    fleet.cluster["metadata"]["labels"][keys.TOPOLOGY_OWNED_LABEL] = ""
    assert is_direct(plan_for(fleet, "scale", web, replicas=5))
    assert edits(plan_for(fleet, "set-bounds", web, min=1, max=9))


def test_a_tracking_id_counts_only_on_the_object_that_it_names(fleet):
    web = fleet.deployment()
    annotate(web, "argocd.argoproj.io/tracking-id", f"shop:{CORE}/Cluster:default/shop")
    assert read(web).gitops is None
    annotate(web, "argocd.argoproj.io/tracking-id", f"shop:{CORE}/MachineDeployment:default/web")
    assert read(web).gitops == GitOps("Argo CD", "Application", "shop")


def test_a_client_side_apply_is_known_by_its_saved_copy(fleet):
    web = fleet.deployment()
    annotate(web, "argocd.argoproj.io/tracking-id", "shop:x")
    applied(web, "spec.replicas", by="argocd-controller", operation="Update")
    saved = {"apiVersion": f"{CORE}/v1beta1", "spec": {"clusterName": "shop"}}
    annotate(web, "kubectl.kubernetes.io/last-applied-configuration", json.dumps(saved))
    assert is_direct(plan_for(fleet, "scale", web, replicas=5))
    assert plan_for(fleet, "set-bounds", web, min=1, max=9).commit.edits[0].api_version == f"{CORE}/v1beta1"


@pytest.mark.parametrize(
    ("infra_owner", "why"), [(None, "Git does not hold spec.awsLaunch"), ("other", "applied separately")]
)
def test_there_is_no_commit_unless_one_owner_applies_all_that_is_written(fleet, infra_owner, why):
    pool = in_git(fleet.machine_pool(kind="AWSMachinePool", spec=dict(GROUP)))
    if infra_owner:
        in_git(fleet.infra(pool), name=infra_owner)
    plan = plan_for(fleet, "upgrade", pool, version=NEXT, image="ami-2")
    assert (plan.allowed, plan.commit) == (True, None)
    assert why in guard(plan, "gitops").message
    assert NEXT in guard(plan, "gitops").snippet
    alone = plan_for(fleet, "change", pool, image="ami-2")
    assert alone.commit.owner.name == "flux-system/other" if infra_owner else is_direct(alone)


def test_the_tag_that_starts_a_refresh_can_be_committed(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool", spec=dict(GROUP))
    in_git(fleet.infra(pool))
    assert list(edits(plan_for(fleet, "rollout", pool))) == [
        ("AWSMachinePool", f"spec.additionalTags.{keys.OUR_PREFIX}refreshed-at")
    ]


def test_a_rollout_that_our_worker_runs_changes_nothing_that_git_holds(fleet):
    assert is_direct(plan_for(fleet, "rollout", in_git(fleet.machine_pool())))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_pause_goes_through_git_only_where_the_manifest_sets_it(fleet, on_cluster):
    target = in_git(fleet.cluster if on_cluster else fleet.deployment())
    assert is_direct(plan_for(fleet, "pause", target))
    put(target, "spec.paused", True)
    applied(target, "spec.paused", by="capi-dashboard", operation="Update")
    assert is_direct(plan_for(fleet, "resume", target))
    target["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"]["f:paused"] = {}
    assert edits(plan_for(fleet, "resume", target)) == {(target["kind"], "spec.paused"): False}
    put(target, "spec.paused", False)
    assert edits(plan_for(fleet, "pause", target)) == {(target["kind"], "spec.paused"): True}


def test_a_commit_cannot_remove_what_another_manager_also_sets(fleet):
    annotate(fleet.plane, keys.PAUSED, "true")
    in_git(fleet.plane, fields.annotation(keys.PAUSED))
    assert list(edits(plan_for(fleet, "resume", fleet.plane)).values()) == [None]
    applied(fleet.plane, fields.annotation(keys.PAUSED), by="capi-dashboard", operation="Update")
    plan = plan_for(fleet, "resume", fleet.plane)
    assert (plan.commit, "cannot remove it" in guard(plan, "gitops").message) == (None, True)


def test_a_rollback_is_a_commit_unless_it_also_lifts_a_pause_that_git_does_not_hold(fleet):
    web = in_git(fleet.deployment())
    watched = Watched(fleet, web)
    new_template(fleet, web, "web-2")
    fleet.machine_set(web, "web-b", 1, revision=2)
    assert list(edits(watched.plan()).values()) == ["web"]
    put(web, "spec.paused", True)
    plan = watched.plan()
    assert (plan.commit, "Git does not hold spec.paused" in guard(plan, "gitops").message) == (None, True)


def test_a_value_that_is_only_a_default_is_absent_from_the_manifest(fleet):
    web = in_git(fleet.deployment())
    put(web, "spec.rollout.strategy", {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}})
    (edit,) = plan_for(fleet, "set-strategy", web, max_surge="2").commit.edits
    assert [(each.steps[-1], each.before, each.after) for each in edit.changes] == [
        ("type", None, "RollingUpdate"),
        ("maxSurge", None, 2),
    ]


def test_a_removal_is_never_a_commit(fleet):
    web = in_git(fleet.deployment(), "spec.replicas")
    plan = plan_for(fleet, "remove", fleet.machines(web)[0])
    assert (plan.commit, "replicas: 2" in guard(plan, "gitops").snippet) == (None, True)


@pytest.mark.parametrize("section", ["labels", "annotations"])
@pytest.mark.parametrize(
    ("key", "value", "is_applied"),
    [
        ("reconcile", "Disabled", False),
        ("ssa", "Ignore", False),
        ("ssa", "ifnotpresent", False),
        ("ssa", "Merge", True),
    ],
)
def test_what_flux_skips_is_not_in_git(fleet, section, key, value, is_applied):
    web = in_git(fleet.deployment(), "spec.replicas")
    web["metadata"][section][f"kustomize.toolkit.fluxcd.io/{key}"] = value
    plan = plan_for(fleet, "scale", web, replicas=5)
    assert levels(plan) == ({"gitops": "warn"} if is_applied else {})


@pytest.mark.parametrize(
    ("section", "key", "words"),
    [
        ("annotations", "meta.helm.sh/release-name", "its next upgrade may undo an edit, or fail on it"),
        ("labels", "helm.toolkit.fluxcd.io/name", "at its next upgrade, or sooner if it corrects drift"),
    ],
)
def test_helm_is_not_said_to_sync(fleet, section, key, words):
    web = fleet.deployment()
    web["metadata"][section][key] = "shop"
    assert words in guard(plan_for(fleet, "scale", web, replicas=5), "gitops").message


@pytest.mark.parametrize("manager", ["manager", "kubectl", "OpenAPI-Generator"])
def test_a_harmless_name_warns_once_it_applies(fleet, manager):
    web = fleet.deployment()
    applied(web, "spec.replicas", by=manager, operation="Update")
    assert levels(plan_for(fleet, "scale", web, replicas=5)) == {}
    applied(web, "spec.replicas", by=manager)
    assert levels(plan_for(fleet, "scale", web, replicas=5)) == {"other-writer": "warn"}


@pytest.mark.parametrize(
    ("manager", "warns"), [("Terraform", True), ("acme", True), ("capi-topology", False)]
)
def test_an_applier_of_any_written_field_warns(fleet, manager, warns):
    annotate(fleet.plane, keys.PAUSED, "true")
    applied(fleet.plane, fields.annotation(keys.PAUSED), by=manager)
    assert ("other-writer" in levels(plan_for(fleet, "resume", fleet.plane))) == warns


def test_a_freeze_that_flux_will_drop_says_so(fleet):
    web = in_git(fleet.deployment())
    annotate(web, keys.FREEZE, "Sale")
    applied(web, fields.annotation(keys.FREEZE), by="kubectl-annotate", operation="Update")
    assert "Flux will remove this freeze" in guard(plan_for(fleet, "rollout", web), "frozen").message
    annotate(web, "kustomize.toolkit.fluxcd.io/ssa", "Merge")
    assert not read(web).loses_freeze
    annotate(web, "kustomize.toolkit.fluxcd.io/ssa", "Override")
    applied(web, fields.annotation(keys.FREEZE), by="capi-dashboard-kubectl", operation="Update")
    assert not read(web).loses_freeze
    assert is_direct(plan_for(fleet, "unfreeze", web))


def test_lifting_a_freeze_that_is_in_git_warns(fleet):
    annotate(fleet.cluster, keys.FREEZE, "Sale")
    plan = plan_for(fleet, "unfreeze", in_git(fleet.cluster, fields.annotation(keys.FREEZE)))
    assert (levels(plan), plan.commit) == ({"gitops": "warn"}, None)


def test_the_commands_write_under_a_name_that_flux_leaves_alone(fleet):
    plan = plan_for(fleet, "change", fleet.deployment(), image="kindest/node:new")
    assert ["--field-manager=capi-dashboard-kubectl" in each.command for each in plan.writes] == [True, True]
