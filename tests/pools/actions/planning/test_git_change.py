"""The edits of manifests: their API version, their paths, and how they are shown."""

import copy
import dataclasses

import pytest
import yaml

from pools.actions.planning.build_plan import decide
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.git_change import Untranslatable, as_fragments, manifest_edits
from pools.actions.planning.plan import Change, ManifestEdit
from pools.actions.planning.situation import Situation
from pools.actions.planning.writes import edited
from tests.support.campaigning import FLUX
from tests.support.cluster import running_cluster
from tests.support.objects import CORE, INFRA, NOW, VERSION, Fleet, put
from tests.support.planning import add_topology, guard, request_for, situation_of
from topology.providers import BUILT_IN
from topology.records import fields, read

OLD, NEW = "v1beta1", "v1beta2"
ROLLING = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}


def in_version(raw, version):
    """A Fleet's object as this version has it."""
    raw = copy.deepcopy(raw)
    raw["apiVersion"] = raw["apiVersion"].replace(NEW, version)
    spec = raw["spec"]
    if version == NEW:
        return raw
    for holder in (spec, fields.value_at(spec, ("template", "spec")) or {}):
        for key in holder.keys() & {"infrastructureRef", "controlPlaneRef"}:
            holder[key]["apiVersion"] = f"{holder[key].pop('apiGroup')}/{OLD}"
    if "machineTemplate" in spec:
        spec["machineTemplate"] = spec["machineTemplate"]["spec"]
        ref = spec["machineTemplate"]["infrastructureRef"]
        ref["apiVersion"] = f"{ref.pop('apiGroup')}/{OLD}"
    if "topology" in spec:
        spec["topology"]["class"] = spec["topology"].pop("classRef")["name"]
    for worker in fields.value_at(spec, ("workers", "machineDeployments")) or ():
        worker["strategy"] = worker.pop("rollout")["strategy"]
    return raw


def arranged(namespace, target):
    """The fleet, what the action is on, and the object that Git holds."""
    fleet = Fleet(namespace=namespace)
    plane, web = fleet.control_plane(), fleet.deployment()
    fleet.add(INFRA, "DockerMachineTemplate", "new", {"template": {"spec": {}}})
    plane["spec"]["kubeadmConfigSpec"] = {"format": "cloud-config"}
    put(web, "spec.selector.matchLabels", {"pool": "web"})
    for raw in (web, fleet.find("MachineSet", "web-a")):
        put(raw, "spec.template.spec.bootstrap.dataSecretName", "join")
    if target in ("deployment", "control plane"):
        return fleet, *[web if target == "deployment" else plane] * 2
    add_topology(fleet, plane, replicas=3)
    add_topology(fleet, web, **({} if target == "autoscaled entry" else {"replicas": 3}))
    for name in ("standard", "other"):
        worker = {"class": "general", "rollout": {"strategy": ROLLING}}
        fleet.add(CORE, "ClusterClass", name, {"workers": {"machineDeployments": [worker]}})
    return fleet, fleet.cluster if target == "cluster" else web, fleet.cluster


def as_manifest(raw, version):
    raw = in_version(raw, version)
    metadata = {key: raw["metadata"][key] for key in ("name", "namespace")} | {"labels": FLUX}
    return {"apiVersion": raw["apiVersion"], "kind": raw["kind"], "metadata": metadata, "spec": raw["spec"]}


def apply(server, manifest):
    path = server.path(manifest["kind"], manifest["metadata"]["namespace"], manifest["metadata"]["name"])
    query = "?fieldManager=kustomize-controller&force=true&fieldValidation=Strict"
    return server.request("PATCH", path + query, manifest, "application/apply-patch+yaml")


def plan_with(server, namespace, we_read, target, action, params):
    """A test server converts nothing, so the objects that we read are converted here."""
    fleet, subject, held = arranged(namespace, target)
    manifest = as_manifest(held, server.api_version)
    held["metadata"]["managedFields"] = apply(server, manifest)["metadata"]["managedFields"]
    held["metadata"]["labels"] |= FLUX
    request = request_for(action, subject, **params)
    situation = situation_of([in_version(each, we_read) for each in fleet.objects], request)

    def has_field(ref, path):
        return ("rollout" in path) == (we_read == NEW)

    field_type = Reader(server.client, namespace, BUILT_IN).field_type
    return manifest, decide(
        request, dataclasses.replace(situation, has_field=has_field, field_type=field_type)
    )


PACE = {"max_surge": "25%", "max_unavailable": "1", "delete_order": "Oldest"}
NEXT = VERSION.rpartition(".")[0] + ".99"


def has_pace(strategy):
    return (strategy.max_surge, strategy.max_unavailable, strategy.delete_order) == ("25%", 1, "Oldest")


def entry_has_pace(_, stored):
    (entry,) = stored["spec"]["topology"]["workers"]["machineDeployments"]
    return has_pace(read(stored | {"kind": "MachineDeployment", "spec": entry}).strategy)


@pytest.mark.server
@pytest.mark.parametrize("any_api_server", [f"upstream-{OLD}", f"upstream-{NEW}"], indirect=True)
@pytest.mark.parametrize("we_read", [OLD, NEW])
@pytest.mark.parametrize(
    ("target", "action", "params", "shows"),
    [
        ("deployment", "scale", {"replicas": 5}, lambda pool, _: pool.desired == 5),
        ("deployment", "set-bounds", {"min": 1, "max": 9}, lambda pool, _: pool.autoscaler.max == 9),
        ("deployment", "set-strategy", PACE, lambda pool, _: has_pace(pool.strategy)),
        ("deployment", "rollout", {}, lambda pool, _: pool.rollout_after),
        ("deployment", "change", {"template": "new"}, lambda pool, _: pool.template.infra.name == "new"),
        ("control plane", "upgrade", {"version": NEXT}, lambda pool, _: pool.version == NEXT),
        ("control plane", "set-strategy", {"max_surge": "0"}, lambda pool, _: pool.strategy.max_surge == 0),
        ("control plane", "rollout", {}, lambda pool, _: pool.rollout_after),
        ("control plane", "change", {"template": "new"}, lambda pool, _: pool.template.infra.name == "new"),
        ("entry", "scale", {"replicas": 5}, lambda cluster, _: cluster.topology.entries[1].replicas == 5),
        (
            "autoscaled entry",
            "set-bounds",
            {"min": 1, "max": 9},
            lambda it, _: it.topology.entries[1].autoscaler.max == 9,
        ),
        ("entry", "set-strategy", PACE, entry_has_pace),
        ("cluster", "upgrade", {"version": NEXT}, lambda cluster, _: cluster.topology.version == NEXT),
        ("cluster", "change", {"class": "other"}, lambda it, _: it.topology.cluster_class.name == "other"),
    ],
)
def test_the_manifest_is_accepted_with_the_edit_in_its_own_version(
    any_api_server, namespace, we_read, target, action, params, shows
):
    manifest, plan = plan_with(any_api_server, namespace, we_read, target, action, params)
    assert plan.commit, plan.guards
    (edit,) = plan.commit.edits
    assert edit.api_version == manifest["apiVersion"]
    stored = apply(any_api_server, edited(manifest, {each.steps: each.after for each in edit.changes})[0])
    assert shows(read(stored), stored)


@pytest.mark.server
@pytest.mark.parametrize("any_api_server", [f"upstream-{OLD}"], indirect=True)
def test_there_is_no_commit_for_a_field_that_the_version_in_git_lacks(any_api_server, namespace):
    _, plan = plan_with(any_api_server, namespace, NEW, "entry", "rollout", {})
    warning = guard(plan, "gitops")
    assert (plan.allowed, plan.commit, warning.snippet) == (True, None, "")
    assert f"Git holds Cluster shop as {CORE}/{OLD}" in warning.message


def test_a_section_is_moved_field_by_field():
    """Since v1.13 an entry of v1beta1 has the time of a rollout, but its strategy is still elsewhere."""
    fleet, web, cluster = arranged("default", "entry")
    cluster["metadata"]["labels"] |= FLUX
    cluster["metadata"]["managedFields"] = [
        {"manager": "kustomize-controller", "apiVersion": f"{CORE}/{OLD}"}
    ]
    put(cluster["metadata"]["managedFields"][0], "fieldsV1.f:spec.f:topology.f:workers", {})
    request = request_for("rollout", web)

    def field_type(ref, api_version, path):
        return "" if path[5] == "strategy" or path[5:] == ("rollout", "after") else None

    plan = decide(request, dataclasses.replace(situation_of(fleet.objects, request), field_type=field_type))
    (entry,) = yaml.safe_load(as_fragments(plan.commit.edits))["spec"]["topology"]["workers"][
        "machineDeployments"
    ]
    assert (entry["strategy"], list(entry["rollout"])) == (ROLLING, ["after"])


def two_versions(kind, old, new):
    def schema(spec):
        for key in ("spec", "template", "spec"):
            spec = {"type": "object", "properties": {key: spec}}
        return {"openAPIV3Schema": spec}

    def described(value):
        if not isinstance(value, dict):
            return {"type": value}
        return {"type": "object", "properties": {key: described(each) for key, each in value.items()}}

    versions = [
        {"name": name, "served": True, "storage": name == NEW, "schema": schema(described(spec))}
        for name, spec in ((NEW, new), (OLD, old))
    ]
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{INFRA}"},
        "spec": {"group": INFRA, "scope": "Namespaced", "names": names, "versions": versions},
    }


@pytest.mark.server
def test_a_providers_field_is_moved_by_its_schema_and_never_given_another_type():
    kind = "OpenStackMachineTemplate"
    old = {"flavor": "string", "flavorID": "string", "disk": "string", "zone": "string"}
    new = {"flavor": {"id": "string", "filter": {"name": "string"}}, "disk": "integer", "zone": "string"}
    with running_cluster(bare=True) as server:
        server.install(two_versions(kind, old, new))
        field_type = Reader(server.client, "default", BUILT_IN).field_type

        def moved(we_read, in_git, path, value):
            raw = Fleet().add(INFRA, kind, "web", labels=FLUX)
            raw["apiVersion"] = f"{INFRA}/{we_read}"
            entry = {"manager": "kustomize-controller", "apiVersion": f"{INFRA}/{in_git}"}
            raw["metadata"]["managedFields"] = [entry]
            record = read(raw)
            situation = Situation(now=NOW, raw={record.ref: raw}, field_type=field_type)
            write = situation.patch(record, {fields.dotted(f"spec.template.spec.{path}"): value}, "")
            return manifest_edits([write], situation)[0].changes[0].path.removeprefix("spec.template.spec.")

        assert moved(NEW, OLD, "flavor.filter.name", "m2") == "flavor"
        assert moved(OLD, NEW, "flavor", "m2") == "flavor.filter.name"
        assert moved(OLD, NEW, "flavorID", "7") == "flavor.id"
        assert moved(NEW, OLD, "zone", "a") == "zone"
        for in_git, path, value in ((OLD, "disk", 50), ("v1alpha7", "zone", "a")):
            with pytest.raises(Untranslatable):
                moved(NEW, in_git, path, value)


def fragment(*changes):
    edits = tuple(Change(fields.dotted(path), None, value) for path, value in changes)
    text = as_fragments([ManifestEdit(api_version="v", kind="K", namespace="n", name="a", changes=edits)])
    return text, yaml.safe_load(text)["spec"]


def test_a_fragment_says_which_item_of_a_list_without_names_changes():
    text, spec = fragment(("spec.types.[2].type", "b"), ("spec.types.[0].type", "a"), ("spec.tags.[0]", "c"))
    assert spec == {"types": [{"type": "a"}, {}, {"type": "b"}], "tags": ["c"]}
    assert "# This changes item 3 of types." in text


def test_a_fragment_keeps_every_item_of_one_list_even_if_named_by_a_number():
    listed = "spec.topology.variables"
    text, spec = fragment(
        (f"{listed}.[2].value", 1), (f"{listed}.[b]", {"name": "b", "value": 2}), (f"{listed}.[c]", None)
    )
    assert spec["topology"]["variables"] == [
        {"name": "2", "value": 1},
        {"name": "b", "value": 2},
        {"name": "c", "$patch": "delete"},
    ]
    assert "#" not in text
