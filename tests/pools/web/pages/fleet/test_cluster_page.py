from datetime import timedelta

from django.utils import timezone

from pools.actions.models import Action
from tests.support.objects import CORE, Fleet, put, set_condition
from tests.support.pages import links_of, text_of

SHOP = "/clusters/local/default/shop"


def test_it_is_as_healthy_as_its_worst_pool_and_shows_versions_side_by_side(viewer, shop, mirrored):
    put(shop.find("Machine", "web-a-0"), "status.nodeInfo.kubeletVersion", "v1.32.1")
    mirrored().load(shop.objects)
    text = text_of(viewer.get(SHOP))
    assert "shop Degraded" in text
    assert "2 on v1.33.4 1 on v1.32.1" in text


def test_it_shows_its_own_proposals_while_they_wait(viewer, shop, mirrored):
    mirrored().load(shop.objects)
    assert "Waiting for approval" not in text_of(viewer.get(SHOP))
    now = timezone.now()
    proposal = {"action": "pause", "kind": "cluster", "management": "local", "namespace": "default"}
    proposal |= {"state": "proposed", "proposed_at": now, "proposed_until": now + timedelta(hours=1)}
    for name in ("shop", "bank"):
        Action.objects.create(**proposal, cluster=name, names=[name], author="dana")
    text = text_of(viewer.get(SHOP))
    assert ("Waiting for approval: Pause shop by dana" in text, "bank" in text) == (True, False)
    Action.objects.update(state="withdrawn")
    assert "Waiting for approval" not in text_of(viewer.get(SHOP))


def test_it_says_what_a_resource_set_applied_and_what_failed(viewer, shop, mirrored):
    resources = [{"kind": "ConfigMap", "name": "cni"}, {"kind": "Secret", "name": "csi"}]
    addons = f"addons.{CORE}"
    base = shop.add(addons, "ClusterResourceSet", "base", {"resources": resources})
    failure = {"type": "ResourcesApplied", "status": "False", "message": "no kind CSIDriver"}
    put(base, "status.deprecated.v1beta1.conditions", [failure])
    results = [resources[0] | {"applied": True}, resources[1] | {"applied": False}]
    shop.add(
        addons,
        "ClusterResourceSetBinding",
        "shop",
        {"bindings": [{"clusterResourceSetName": "base", "resources": results}]},
    )
    mirrored().load(shop.objects)
    assert "Applied ConfigMap cni Failed Secret csi no kind CSIDriver" in text_of(viewer.get(SHOP))


def test_a_health_check_shows_on_the_pool_and_the_machine_that_it_selects(viewer, shop, mirrored):
    selector = {"matchLabels": {f"{CORE}/pool-name": "workers"}}
    check = shop.add(CORE, "MachineHealthCheck", "nodes", {"clusterName": "shop", "selector": selector})
    check["status"] |= {"expectedMachines": 4, "currentHealthy": 3}
    set_condition(check, "RemediationAllowed", "False", "TooManyUnhealthy")
    mirrored().load(shop.objects)
    for path in ("/pools/local/default/machinepool/workers", "/machines/local/default/workers-0"):
        text = text_of(viewer.get(path))
        assert "nodes 3 of 4 healthy Short-circuited" in text
        assert "does not replace them" in text
    assert "Health checks" not in text_of(viewer.get("/pools/local/default/machinedeployment/web"))


def test_a_class_lists_its_clusters_and_worker_classes(viewer, shop, mirrored):
    bounds = {
        f"{CORE}/cluster-api-autoscaler-node-group-{end}-size": size
        for end, size in (("min", "2"), ("max", "8"))
    }
    checks = {"unhealthyNodeConditions": [{"type": "Ready", "status": "False", "timeoutSeconds": 300}]}
    worker = {"class": "general", "metadata": {"annotations": bounds}, "healthCheck": {"checks": checks}}
    shop.add(CORE, "ClusterClass", "standard", {"workers": {"machineDeployments": [worker]}})
    put(shop.cluster, "spec.topology", {"classRef": {"name": "standard"}, "version": "v1.33.4"})
    mirrored().load(shop.objects + Fleet("plain").objects)
    response = viewer.get("/classes/local/default/standard")
    assert "/classes/local/default/standard" in links_of(viewer.get(SHOP))
    assert links_of(response, "clusters") == [SHOP]
    assert "Unhealthy when Ready is False for 5 minutes. Autoscaler 2 to 8" in text_of(response)


def test_a_cluster_of_fifty_pools_folds_the_healthy_ones(viewer, shop, mirrored):
    for number in range(50):
        shop.deployment(f"team-{number}")
    mirrored().load(shop.objects)
    response = viewer.get(SHOP)
    assert "52 healthy" in text_of(response)
    assert len(links_of(response, "graph")) < 25
