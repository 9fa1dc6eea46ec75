import pytest

from tests.support.cluster import client_from, running_cluster
from tests.support.objects import CORE
from topology.gitops import GROUPS, GitSource, git_source, read_git_source
from topology.kube.errors import Forbidden, NotFound, Unreachable
from topology.records import GitOps, Ref

FLUX, ARGO = GitOps("Flux", "Kustomization", "default/shop"), GitOps("Argo CD", "Application", "default_shop")


def add(cluster, kind, plural, spec):
    group, name = GROUPS[kind], kind
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"kind": name, "plural": plural}
    cluster.install(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
        }
    )
    metadata = {"name": "shop", "namespace": "default"}
    cluster.create({"apiVersion": f"{group}/v1", "kind": name, "metadata": metadata, "spec": spec})


@pytest.mark.server
def test_the_repository_and_path_are_given_where_they_can_be_read():
    with running_cluster(bare=True) as cluster:
        assert "not installed" in read_git_source(client_from(cluster.kubeconfig), FLUX).unchecked
        source = {"kind": "GitRepository", "name": "shop"}
        add(cluster, "Kustomization", "kustomizations", {"path": "./shop", "sourceRef": source})
        url = "https://bot:hunter2@git.example.com/fleet"
        add(cluster, "GitRepository", "gitrepositories", {"url": url, "ref": {"branch": "main"}})
        sources = [{"repoURL": "charts", "chart": "x"}, {"repoURL": "git@example.com:a.git", "path": "b"}]
        add(cluster, "Application", "applications", {"sources": sources, "syncPolicy": {"automated": {}}})

        client = client_from(cluster.kubeconfig)
        hidden = "https://[redacted]@git.example.com/fleet"
        assert read_git_source(client, FLUX) == GitSource(hidden, "./shop", "main")
        assert read_git_source(client, ARGO) == GitSource("git@example.com:a.git", "b")
        assert read_git_source(client_from(cluster.user("nobody")), ARGO) == GitSource(
            unchecked="The Argo CD Application default/shop could not be checked: "
            "the dashboard has no permission to get it."
        )


def source_of(owner, sees=bool, **objects):
    def fetch(kind, namespace, name):
        found = objects.get(kind, NotFound("no"))
        if isinstance(found, Exception):
            raise found
        metadata = {"namespace": namespace, "name": name, **found.get("metadata", {})}
        return {**found, "kind": kind, "metadata": metadata}

    found = git_source(owner, fetch, [(Ref(CORE, "MachinePool", "default", "web"), ("spec", "replicas"))])
    return found.with_errors(sees)


def kustomization(kind="GitRepository", **spec):
    return {"spec": {"path": "./shop", "sourceRef": {"kind": kind, "name": "fleet"}, **spec}}


def failing(message):
    return {"status": {"conditions": [{"type": "Ready", "status": "False", "message": message}]}}


@pytest.mark.parametrize(
    ("ref", "revision", "is_pinned"),
    [
        ({}, "master", False),
        ({"branch": "main"}, "main", False),
        ({"branch": "main", "tag": "v1"}, "tag v1", True),
        ({"tag": "v1", "semver": "1.x"}, "the newest tag in 1.x", True),
        ({"semver": "1.x", "name": "refs/heads/live"}, "live", False),
        ({"branch": "main", "name": "refs/tags/v2"}, "refs/tags/v2", True),
        ({"branch": "main", "name": "refs/heads/live", "commit": "abc1234"}, "commit abc1234", True),
    ],
)
def test_the_revision_is_the_one_that_flux_prefers(ref, revision, is_pinned):
    found = source_of(FLUX, Kustomization=kustomization(), GitRepository={"spec": {"ref": ref}})
    assert (found.revision, "changes nothing" in found.trouble) == (revision, is_pinned)


def test_a_suspended_kustomization_and_its_failing_source_are_both_told():
    found = source_of(
        FLUX,
        Kustomization=kustomization("OCIRepository", suspend=True),
        OCIRepository=failing("unable to pull https://ghp_secret@example.com/x"),
    )
    assert found.trouble == (
        "The Flux Kustomization default/shop is suspended. "
        "The Flux OCIRepository default/fleet is failing: unable to pull https://[redacted]@example.com/x."
    )
    assert not found.unchecked


def test_an_error_is_cut_short_and_quotes_no_manifest():
    error = 'dry-run failed: Invalid value: {"password":"hunter2"}: ' + "too long " * 500
    found = source_of(FLUX, Kustomization=kustomization() | failing(error), GitRepository={})
    assert "dry-run failed" in found.trouble
    assert ("hunter2" in found.trouble, len(found.trouble) < 700) == (False, True)


@pytest.mark.parametrize("error", [Forbidden("no"), NotFound("no"), Unreachable("No answer.")])
def test_a_source_that_cannot_be_read_is_neither_well_nor_in_trouble(error):
    found = source_of(FLUX, Kustomization=kustomization(), GitRepository=error)
    assert found.unchecked.startswith("The Flux GitRepository default/fleet could not be checked: ")
    assert (found.trouble, found.path) == ("", "./shop")


def test_a_helm_release_is_changed_where_its_kustomization_reads_it():
    labels = {"kustomize.toolkit.fluxcd.io/name": "all", "kustomize.toolkit.fluxcd.io/namespace": "flux"}
    chart = {"spec": {"sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    found = source_of(
        GitOps("Flux", "HelmRelease", "default/shop"),
        HelmRelease={"metadata": {"labels": labels}, "spec": {"chart": chart}} | failing("upgrade failed"),
        HelmRepository={"spec": {"suspend": True}},
        Kustomization=kustomization(),
        GitRepository={"spec": {"url": "ssh://git@example.com/a", "ref": {"branch": "main"}}},
    )
    trouble = (
        "The Flux HelmRelease default/shop is failing: upgrade failed. "
        "The Flux HelmRepository default/charts is suspended."
    )
    assert found == GitSource("ssh://git@example.com/a", "./shop", "main", trouble)


def test_each_error_is_only_for_those_who_see_the_namespace_that_reports_it():
    labels = {"kustomize.toolkit.fluxcd.io/name": "all", "kustomize.toolkit.fluxcd.io/namespace": "flux"}
    found = source_of(
        GitOps("Flux", "HelmRelease", "default/shop"),
        sees="default".__eq__,
        HelmRelease={"metadata": {"labels": labels}} | failing("upgrade failed"),
        Kustomization=failing("MachinePool/bank/vault dry-run failed"),
    )
    assert found.trouble == (
        "The Flux HelmRelease default/shop is failing: upgrade failed. "
        "The Flux Kustomization flux/all is failing. Its error is shown to those who see all of flux."
    )


def test_a_plain_helm_release_never_looks_checked():
    assert source_of(GitOps("Helm", "release", "default/shop")).unchecked


FAILED_SYNC = {"phase": "Failed", "message": "denied"}


@pytest.mark.parametrize(
    ("spec", "status", "trouble"),
    [
        ({}, {}, ""),
        ({"syncPolicy": {}}, {}, "does not sync by itself"),
        ({"syncPolicy": {"automated": {"enabled": False}}}, {}, "does not sync by itself"),
        ({"source": {"targetRevision": "3f2a1bc"}}, {}, "follows 3f2a1bc"),
        ({"sourceHydrator": {"hydrateTo": {"targetBranch": "next"}}}, {}, "hydrates to next"),
        ({}, {"conditions": [{"type": "ComparisonError", "message": "no path"}]}, "is failing: no path."),
        ({}, {"conditions": [{"type": "OrphanedResourceWarning", "message": "one"}]}, ""),
        ({}, {"operationState": FAILED_SYNC, "sync": {"status": "OutOfSync"}}, "is failing: denied."),
        ({}, {"operationState": FAILED_SYNC, "sync": {"status": "Synced"}}, ""),
        ({}, {"operationState": FAILED_SYNC | {"phase": "Running", "retryCount": 2}}, "is failing: denied."),
        ({}, {"sourceHydrator": {"currentOperation": FAILED_SYNC}}, "is failing: denied."),
    ],
)
def test_an_application_that_would_not_apply_a_commit_says_why(spec, status, trouble):
    found = source_of(ARGO, Application={"spec": {"syncPolicy": {"automated": {}}} | spec, "status": status})
    assert trouble in found.trouble
    assert bool(found.trouble) == bool(trouble)


def test_a_hydrated_application_is_changed_in_its_dry_source():
    dry = {"repoURL": "https://example.com/a", "path": "dry", "targetRevision": "main"}
    hydrator = {"drySource": dry, "syncSource": {"path": "wet", "targetBranch": "live"}}
    application = {
        "metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}},
        "spec": {"sourceHydrator": hydrator},
    }
    trouble = "The Argo CD Application default/shop is suspended by its skip-reconcile annotation."
    assert source_of(ARGO, Application=application) == GitSource(*dry.values(), trouble)


@pytest.mark.parametrize(
    ("target", "pointer", "is_ignored"),
    [
        ({"group": CORE, "kind": "MachinePool"}, "/spec/replicas", True),
        ({"group": ".*", "name": "web"}, "/spec", True),
        ({"group": CORE, "name": "batch"}, "/spec/replicas", False),
        ({"group": CORE, "kind": "MachinePool"}, "/spec/replica", False),
    ],
)
def test_a_field_that_the_tool_is_told_to_ignore_is_trouble(target, pointer, is_ignored):
    rules = [target | {"jsonPointers": [pointer]}]
    argo = source_of(
        ARGO, Application={"spec": {"syncPolicy": {"automated": {}}, "ignoreDifferences": rules}}
    )
    ignoring = kustomization(ignore=[{"target": target, "paths": [pointer]}])
    flux = source_of(FLUX, Kustomization=ignoring, GitRepository={})
    for found in (argo, flux):
        assert ("is told to ignore spec.replicas of MachinePool web" in found.trouble) == is_ignored
