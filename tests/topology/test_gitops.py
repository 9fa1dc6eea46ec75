import pytest

from tests.support.cluster import client_from, running_cluster
from topology.gitops import APPLICATION, GIT_REPOSITORY, KUSTOMIZATION, GitSource, read_git_source
from topology.records import GitOps

pytestmark = pytest.mark.server

FLUX, ARGO = GitOps("Flux", "Kustomization", "default/shop"), GitOps("Argo CD", "Application", "default_shop")


def add(cluster, kind, plural, spec):
    group, name = kind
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


def test_the_repository_and_path_are_given_where_they_can_be_read():
    with running_cluster(bare=True) as cluster:
        assert read_git_source(client_from(cluster.kubeconfig), FLUX) == GitSource()
        source = {"kind": "GitRepository", "name": "shop"}
        add(cluster, KUSTOMIZATION, "kustomizations", {"path": "./shop", "sourceRef": source})
        url = "https://bot:hunter2@git.example.com/fleet"
        add(cluster, GIT_REPOSITORY, "gitrepositories", {"url": url, "ref": {"branch": "main"}})
        sources = [{"repoURL": "charts", "chart": "x"}, {"repoURL": "git@example.com:a.git", "path": "b"}]
        add(cluster, APPLICATION, "applications", {"sources": sources})

        client = client_from(cluster.kubeconfig)
        repository, *rest = read_git_source(client, FLUX)
        assert ("git.example.com/fleet" in repository, "hunter2" in repository) == (True, False)
        assert rest == ["./shop", "main"]
        assert read_git_source(client, ARGO) == GitSource("git@example.com:a.git", "b")
        assert read_git_source(client_from(cluster.user("nobody")), ARGO) == GitSource()
