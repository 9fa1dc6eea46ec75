import pytest

from pools.access.impersonation import CannotImpersonate, identity_of
from pools.access.principal import ANONYMOUS, Principal
from tests.support.cluster import RBAC, client_from
from tests.support.waiting import wait_for
from topology.kube.discovery import Resource
from topology.kube.errors import Forbidden

CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")


def person(name, *groups, source="sso"):
    return Principal(id="user:1", name=name, source=source, groups=groups)


@pytest.mark.parametrize("name", ["system:admin", "System:node:a", " system:admin", "a\r\nb"])
def test_a_system_name_is_never_impersonated(name):
    with pytest.raises(CannotImpersonate):
        identity_of(person(name))
    assert identity_of(person("sre", name, "team")) == ("sre", ("team",))


def test_nobody_is_not_impersonated():
    with pytest.raises(CannotImpersonate):
        identity_of(ANONYMOUS)


def test_the_prefix_is_for_single_sign_on_and_cannot_make_a_system_name(settings):
    settings.IMPERSONATE_PREFIX = "oidc:"
    assert identity_of(person("sre", "team")) == ("oidc:sre", ("oidc:team",))
    assert identity_of(person("sre", source="local")) == ("sre", ())
    settings.IMPERSONATE_PREFIX = "sys"
    assert identity_of(person("sre", "tem:masters")) == ("syssre", ())


def test_the_cluster_s_rbac_decides_by_name_and_by_each_group(api_server, namespace):
    may_impersonate = {"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]}
    may_write = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}
    dashboard = client_from(api_server.user("impersonator", [may_impersonate, may_write]))
    roles = f"{RBAC}/namespaces/{namespace}"
    api_server.request("POST", f"{roles}/roles", {"metadata": {"name": "writer"}, "rules": [may_write]})
    binding = {
        "metadata": {"name": "writer"},
        "roleRef": {"kind": "Role", "name": "writer"},
        "subjects": [{"kind": "User", "name": "lead"}, {"kind": "Group", "name": "sre"}],
    }
    api_server.request("POST", f"{roles}/rolebindings", binding)

    def may(principal):
        client = dashboard.as_user(*identity_of(principal))
        try:
            return bool(client.create(CONFIG_MAPS, namespace, {"metadata": {"generateName": "by-"}}))
        except Forbidden:
            return False

    wait_for(lambda: may(person("lead")))
    assert may(person("member", "alpha", "sre", "zulu"))
    assert not may(person("outsider", "alpha"))
    assert not may(person("outsider", "system:masters", " system:masters"))
    assert not may(person("lead", source="token"))
