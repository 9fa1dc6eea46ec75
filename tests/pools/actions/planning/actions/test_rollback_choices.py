"""Which earlier settings a rollback offers, from history as the worker stores it."""

import dataclasses
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from pools.actions.execution.recheck import recheck
from pools.actions.planning.actions.rollback_choices import rollback_target
from pools.actions.planning.build_plan import decide
from pools.actions.planning.plan import PlanChanged
from pools.history.batch import HistoryBatch
from pools.history.rollouts.detector import RolloutDetector
from pools.history.rollouts.previous_recipe import recipe_history
from pools.history.rollouts.store import save
from pools.status.state.recipe import REMEMBERED, RecipeHistory
from tests.support.control_planes import cluster_with
from tests.support.objects import NOW, Fleet, put, set_condition
from tests.support.planning import changes, guard, levels, request_for, situation_of, verdict_on, write_to
from tests.support.related import bootstrap_config
from tests.support.status import observed, status_at
from topology.records import keys
from topology.records.related_reading import read_bootstrap_config

pytestmark = pytest.mark.django_db
KINDS = ["deployment", "control plane", "machine pool", "machine pool without Machines"]


class Tried:
    """A pool that someone keeps changing, while the worker follows it."""

    def __init__(self, fleet, pool, config=None):
        self.fleet, self.pool, self.config, self.now = fleet, pool, config, NOW
        self.detector = RolloutDetector.meet("test", self.records)
        self.look()

    @property
    def records(self):
        return self.fleet.records(self.pool, *([read_bootstrap_config(self.config)] if self.config else []))

    def look(self):
        self.now += timedelta(minutes=1)
        if not self.detector.has_nothing_to_learn(status_at(self.records, self.now, self.detector.memory())):
            observed(self.detector, self.records, self.now)

    def situation(self, request):
        known, rollouts = self.detector.known, filter(None, (*self.detector.ended, self.detector.record))
        batch = HistoryBatch(
            known={known.key: (self.now, known)}, rollouts={r.id: (r, None) for r in rollouts}
        )
        save("test", batch)
        situation = situation_of(self.fleet.objects, request, self.now)
        situation = dataclasses.replace(situation, records=self.records)
        history, wanted = recipe_history("test", self.records), request.params.get("to", "")
        found = rollback_target(self.records, history, lambda ref: True, wanted, situation.ready)
        return dataclasses.replace(situation, rollback_target=found)

    def plan(self, **params):
        request = request_for("rollback", self.pool, **params)
        return decide(request, self.situation(request))

    def store_as_earlier_release(self):
        def plain(recipe):
            return recipe and replace(recipe, ran=None, until=None)

        old = self.detector.known.recipes
        recipes = RecipeHistory(plain(old.current), plain(old.previous), old.changed_at, plain(old.earlier))
        self.detector.known = replace(self.detector.known, recipes=recipes, forerunners=frozenset())


class Attempts(Tried):
    """Each attempt sets one field, which began as "good"."""

    def __init__(self, kind):
        fleet, self.kind = Fleet(), kind
        pool = plane = fleet.control_plane()
        if kind == "deployment":
            pool = fleet.deployment("good")
            self.field = pool, "spec.template.spec.infrastructureRef.name"
        elif kind == "control plane":
            self.field = plane, "spec.kubeadmConfigSpec.format"
        else:
            machines = "AWSMachine" if kind == "machine pool" else None
            pool = fleet.machine_pool(kind="AWSMachinePool", machine_kind=machines)
            self.field = fleet.infra(pool), "spec.awsLaunchTemplate.ami.id"
        put(*self.field, "good")
        super().__init__(fleet, pool)

    def attempt(self, value, works=False):
        fleet, pool = self.fleet, self.pool
        if self.kind == "deployment":
            template = pool["spec"]["template"]["spec"]
            template["infrastructureRef"] = dict(template["infrastructureRef"])
        put(*self.field, value)
        self.look()
        if self.kind == "control plane":
            for machine in fleet.machines(pool):
                set_condition(machine, "UpToDate", "False", "NotUpToDate")
        self._remove_failed()
        machine = self._launch(value)
        if machine and not works:
            del machine["status"]["nodeRef"]
            machine["status"] |= {"phase": "Provisioning", "conditions": []}
        elif works and "pool" in self.kind:
            pool["status"]["nodeRefs"].append({"name": value})
        self.look()

    def _remove_failed(self):
        fleet, pool = self.fleet, self.pool
        for machine in fleet.machines(pool):
            if "nodeRef" not in machine["status"]:
                fleet.objects.remove(machine)
        for each in (pool, fleet.infra(pool)) if "pool" in self.kind else ():
            each["spec"]["providerIDList"] = [id for id in each["spec"]["providerIDList"] if "bad" not in id]

    def _launch(self, name):
        fleet, pool = self.fleet, self.pool
        if self.kind == "deployment":
            fleet.machine_set(pool, name, 1, revision=len(fleet.objects))
            return fleet.find("Machine", f"{name}-0")
        if self.kind == "control plane":
            return fleet.machine(pool, name, {keys.CONTROL_PLANE_LABEL: "control"})
        provider_id = f"aws:///eu-west-1a/i-{name}"
        for each in (pool, fleet.infra(pool)):
            each["spec"]["providerIDList"].append(provider_id)
        if self.kind == "machine pool":
            return fleet.machine(pool, name, {keys.POOL_LABEL: "workers"}, "AWSMachine", provider_id)
        return None


def test_it_warns_when_the_machines_that_it_needs_would_be_held_back():
    pool = Attempts("deployment")
    pool.attempt("better", works=True)
    pool.fleet.find("KubeadmControlPlane", "control")["spec"]["version"] = "v1.33.9"
    assert "no-replacement" not in levels(pool.plan())
    pool.fleet.objects.remove(pool.fleet.find("Machine", "good-a-0"))
    assert "being upgraded to v1.33.9" in guard(pool.plan(), "no-replacement").message


def written(plan):
    return list(changes(plan).values())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("failures", [1, 2, REMEMBERED + 3])
def test_it_offers_the_last_settings_that_ran_a_ready_machine(kind, failures):
    pool = Attempts(kind)
    pool.attempt("better", works=True)
    for number in range(failures):
        pool.attempt(f"bad-{number}")

    plan = pool.plan()

    assert written(plan) == ["better"]
    assert not {"never-ready", "redoes-change"} & levels(plan).keys()
    assert [each.detail.startswith("Ran a ready") for each in plan.choices if each.chosen] == [True]


@pytest.mark.parametrize("kind", KINDS)
def test_other_settings_can_be_chosen_and_a_failed_attempt_is_a_warning(kind):
    pool = Attempts(kind)
    pool.attempt("bad-1")
    pool.attempt("bad-2")
    failed, good = pool.plan().choices
    assert ("bad-1" in failed.label, failed.chosen, good.chosen) == (True, False, True)

    plan = pool.plan(to=failed.value)

    assert (written(plan), levels(plan)["never-ready"]) == (["bad-1"], "warn")
    unknown = pool.plan(to="0123456789ab")
    assert (levels(unknown)["no-previous"], len(unknown.choices)) == ("block", 2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_recheck_keeps_to_the_settings_that_were_previewed(kind):
    pool = Attempts(kind)
    pool.attempt("bad-1")
    plan = pool.plan()
    pool.attempt("better", works=True)
    pool.attempt("bad-2")

    assert written(pool.plan()) == ["better"]
    assert written(pool.plan(**plan.request.params)) == ["good"]
    with pytest.raises(PlanChanged):
        recheck(plan, 0, pool.situation(plan.request))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("then", [[], ["bad-3"]])
def test_history_of_an_earlier_release_skips_a_failed_attempt(kind, then):
    pool = Attempts(kind)
    pool.attempt("bad-1")
    pool.attempt("bad-2")
    pool.store_as_earlier_release()
    pool.look()
    for value in then:
        pool.attempt(value)
    assert written(pool.plan()) == ["good"]


def test_a_machine_pool_says_that_an_edited_bootstrap_config_stays():
    fleet = Fleet()
    launch = {"instanceType": "m5.large"}
    pool = fleet.machine_pool(kind="AWSMachinePool", replicas=0, spec={"awsLaunchTemplate": launch})
    tried = Tried(fleet, pool, bootstrap_config(fleet, pool))
    tried.config["spec"]["preKubeadmCommands"] = ["login hunter2"]
    tried.look()
    assert "KubeadmConfig workers has been edited" in guard(tried.plan(), "no-change").message

    launch["instanceType"] = "m5.huge"
    tried.look()
    plan = tried.plan()

    assert written(plan) == ["m5.large"]
    assert "preKubeadmCommands" in guard(plan, "bootstrap-stays").message
    assert b"hunter" not in msgspec.json.encode([plan, tried.detector.known])
    write_to(fleet, *plan.writes)
    assert "except for bootstrap settings" in verdict_on(fleet, plan).message


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("preRKE2Commands", ["login hunter2"]),
        ("postRKE2Commands", ["login hunter2"]),
        ("files", [{"path": "/etc/token", "content": "hunter2"}]),
    ],
)
def test_a_change_at_a_path_that_the_profile_lists_is_the_one_to_undo(field, value):
    fleet, plane = cluster_with("RKE2ControlPlane")
    tried = Tried(fleet, plane)
    plane["spec"][field] = value
    tried.look()

    plan = tried.plan()

    assert field in guard(plan, "no-previous").message
    assert b"hunter" not in msgspec.json.encode([plan, tried.detector.known, tried.records.pool])


def test_paths_that_history_did_not_read_before_are_no_change():
    fleet, plane = cluster_with("RKE2ControlPlane")
    plane["spec"] |= {"preRKE2Commands": ["true"], "agentConfig": {"format": "cloud-config"}}
    tried = Tried(fleet, plane)
    plane["spec"]["agentConfig"]["format"] = "ignition"
    tried.look()
    known = tried.detector.known

    def unlisted(recipe):
        settings = {path: value for path, value in recipe.bootstrap.items() if "agentConfig" in path}
        return replace(recipe, bootstrap=settings, listed_paths=(), ran=None)

    stored = RecipeHistory(unlisted(known.recipes.current), unlisted(known.recipes.previous), NOW)
    known.recipes = stored
    tried.look()

    assert (known.recipes.past, known.recipes.changed_at) == (stored.past, NOW)
    plan = tried.plan()
    assert changes(plan) == {("RKE2ControlPlane", "spec.agentConfig.format"): "cloud-config"}
    assert "spec.preRKE2Commands" in guard(plan, "bootstrap-stays").message


def test_old_machine_sets_give_the_choices_where_history_has_none():
    pool = Attempts("deployment")
    pool.attempt("bad-1")
    pool.attempt("bad-2")
    pool.detector = RolloutDetector.meet("test", pool.records)
    pool.look()

    assert [(each.label.split()[-1], each.chosen) for each in pool.plan().choices] == [
        ("bad-1", False),
        ("good", True),
    ]
