"""A role with a selector writes only to a Cluster that has its labels at that moment."""

from datetime import timedelta

import pytest
from django.utils import timezone

from capi_dashboard.demo import keys
from pools.actions.execution.return_pass import pass_over_return
from pools.actions.models import ScheduledReturn
from pools.history.rollouts.previous_recipe import recipe_history
from tests.support.people import bearer, grant, selecting, signed_in
from tests.support.simulation import ClusterBuilder, new_world, simulate

MIN, MAX = (f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{each}-size" for each in ("min", "max"))


@pytest.fixture
def teams(scene, mirrored):
    """The scene's operator has `team=shop`. The mirror keeps the labels that it has at first."""
    world = new_world(scene.namespace)
    for name in ("shop", "bank"):
        cluster = ClusterBuilder(world, name)
        cluster.control_plane(1)
        cluster.deployment("web", 2)
        cluster.machine_pool("api", 3)
    scene.controllers = simulate(scene.server, world)
    scene.kind, scene.name = "MachineDeployment", "shop-web"
    scene.headers = bearer("operator", selecting("team=shop"))
    scene.mirror = mirrored(server=scene.proxy)
    for name in ("shop", "bank"):
        label(scene, name, name)
    kinds = "Cluster", "MachineDeployment", "MachineSet", "MachinePool", "Machine"
    scene.mirror.load([each for kind in kinds for each in scene.server.list(kind, scene.namespace)]).store()
    return scene


def label(scene, name, team):
    scene.server.patch("Cluster", scene.namespace, name, {"metadata": {"labels": {"team": team}}})


def machine_of(scene, pool):
    found = (each["metadata"] for each in scene.server.list("Machine", scene.namespace))
    return next(each["name"] for each in found if each["labels"].get(keys.DEPLOYMENT_NAME) == pool)


def answer(scene, action, kind, *names, **params):
    """With the last name left out, so that answers about different targets can be compared."""
    target = {"management": "local", "namespace": scene.namespace, "kind": kind, "names": names}
    response = scene.post("", {"action": action, "target": target, "params": params})
    return response.status_code, response.text.replace(names[-1], "NAME")


def test_another_teams_target_is_answered_as_one_that_does_not_exist(teams):
    own, other = machine_of(teams, "shop-web"), machine_of(teams, "bank-web")
    # A pool's labels give it to nobody: Cluster API goes by its clusterName, or a control plane's owner.
    claim = {"metadata": {"labels": {"team": "shop", keys.CLUSTER_NAME: "shop"}}}
    plane = teams.server.get("Cluster", teams.namespace, "bank")["spec"]["controlPlaneRef"]["name"]
    teams.server.patch("MachineDeployment", teams.namespace, "bank-web", claim)
    teams.server.patch("KubeadmControlPlane", teams.namespace, plane, claim)

    def statuses():
        found = set()
        for action, kind, *names in [
            ("pause", "machinedeployment", "bank-web"),
            ("resume", "machinedeployment", "bank-web"),  # This one would be blocked.
            ("pause", "kubeadmcontrolplane", plane),
            ("pause", "cluster", "bank"),
            ("mark", "machine", other),
            ("mark", "machine", own, other),
        ]:
            theirs = answer(teams, action, kind, *names)
            assert theirs == answer(teams, action, kind, *names[:-1], "absent"), (action, kind)
            found.add(theirs[0])
        return found

    assert statuses() == {404}
    teams.proxy.down = True
    assert statuses() == {404}
    assert teams.ask("pause").status_code == 502
    teams.proxy.down = False
    teams.mirror.fail()
    assert statuses() == {502}
    assert teams.plan("pause")["allowed"]
    assert not teams.proxy.landed


def test_a_machine_cannot_lead_a_plan_into_another_teams_pool(teams):
    own = machine_of(teams, "shop-web")
    other = teams.server.get("Machine", teams.namespace, machine_of(teams, "bank-web"))["metadata"]
    adopted = {"metadata": {"ownerReferences": other["ownerReferences"]}}
    teams.server.patch("Machine", teams.namespace, own, adopted)
    refused = teams.ask("remove", own)
    assert refused.status_code == 404
    assert "bank" not in refused.text


def test_a_template_that_only_another_team_uses_is_not_found(teams):
    pool = teams.server.get("MachineDeployment", teams.namespace, "bank-web")
    theirs = pool["spec"]["template"]["spec"]["infrastructureRef"]

    def guards(name):
        return str(teams.ask("change", template=name).json()["guards"]).replace(name, "NAME")

    assert guards(theirs["name"]) == guards("absent")
    assert "finds no" in guards("absent")
    shop = teams.server.get("Cluster", teams.namespace, "shop")
    owners = teams.server.get(theirs["kind"], teams.namespace, theirs["name"])["metadata"].get(
        "ownerReferences", []
    )
    owners.append(
        {key: shop[key] for key in ("apiVersion", "kind")} | {"name": "shop", "uid": shop["metadata"]["uid"]}
    )
    teams.server.patch(
        theirs["kind"], teams.namespace, theirs["name"], {"metadata": {"ownerReferences": owners}}
    )
    assert teams.plan("change", template=theirs["name"])["writes"]


def test_a_relabelling_counts_for_writes_before_the_mirror_has_it(teams):
    done = teams.do("scale", replicas=3)
    assert (teams.logged(done).cluster, teams.replicas) == ("shop", 3)
    previewed = teams.plan("scale", replicas=4)
    label(teams, "shop", "bank")
    assert teams.ask("scale", replicas=4).status_code == 404
    refused = teams.confirm(previewed)
    assert refused.status_code == 409
    assert "needs the on-call role on the cluster shop" in refused.json()["error"]["message"]
    assert teams.replicas == 3


def test_a_selector_raises_the_role_only_on_its_own_clusters(teams):
    person = signed_in("viewer", f"local/{teams.namespace}")
    grant(person.user, "operator", selecting("team=shop"))

    def status(pool):
        target = {"management": "local", "namespace": teams.namespace, "kind": teams.kind, "name": pool}
        return person.post(
            "/api/v1/actions", {"action": "pause", "target": target}, "application/json"
        ).status_code

    assert (status("shop-web"), status("bank-web")) == (200, 403)
    label(teams, "shop", "bank")
    assert status("shop-web") == 403


def test_a_pool_rollout_halts_when_its_cluster_is_relabelled(teams):
    teams.kind, teams.name = "MachinePool", "shop-api"
    plan = teams.do("rollout")
    label(teams, "shop", "bank")
    action = teams.work(plan)
    assert action.state == "halted"
    assert "the role held is none" in action.outcome
    assert not teams.deleting()


def test_a_return_waits_while_the_cluster_is_another_teams(teams):
    teams.annotate(MIN, "1")
    teams.annotate(MAX, "4")
    teams.do("set-bounds", min=1, max=6, until=(timezone.now() + timedelta(hours=2)).isoformat())

    def maximum_after_a_pass():
        ScheduledReturn.objects.update(at=timezone.now(), due=timezone.now())
        pass_over_return(ScheduledReturn.objects.get(), recipe_history)
        return teams.pool["metadata"]["annotations"][MAX]

    label(teams, "shop", "bank")
    assert maximum_after_a_pass() == "6"
    assert "the role held is none" in ScheduledReturn.objects.get().outcome
    label(teams, "shop", "shop")
    assert maximum_after_a_pass() == "4"
