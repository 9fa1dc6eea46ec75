"""Who sees a cluster's past, where two teams share a namespace and their roles have selectors."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from django.test import Client

from pools.access.models import KnownCluster
from pools.access.principal import load_principal
from pools.actions import log_writer
from pools.actions.log_search import index_action
from pools.actions.models import Action, ActionState
from pools.history.retention import prune
from pools.history.rollouts.models import SizeSample
from pools.web.kept_forms import Kept, keep, recall
from tests.support.objects import Fleet, put
from tests.support.people import bearer, grant, principal, selecting, signed_in
from tests.support.problems import kubelet_says
from tests.support.rolling import stamp
from tests.support.timeline import Worker

_numbers = count()
LISTS = (
    *("timeline", "machines?gone=true", "rollouts", "actions", "actions?q=reason", "problems"),
    *("problems?state=closed", "search?q=gone"),
)


class Namespace:
    """A worker records it. All that a cluster leaves in history holds the word that it was made with."""

    def __init__(self):
        self.fleets = {}
        self.worker = Worker(now=datetime.now(UTC).replace(microsecond=0) - timedelta(hours=3))

    def make(self, name, team, word, pool=None):
        fleet = self.fleets[name] = Fleet(name, "shared")
        fleet.pool, fleet.word = fleet.machine_pool(pool or f"{word}-pool"), word
        labels = fleet.machines(fleet.pool)[0]["metadata"]["labels"]
        fleet.gone = fleet.machine(fleet.pool, f"gone-{word}", labels)
        for each in fleet.objects:
            each["metadata"]["creationTimestamp"] = stamp(self.worker.now)
            each["metadata"]["labels"]["team"] = team if each is fleet.cluster else "ml"
        return self

    def live(self, name):
        """It loses a machine, has a dead Node, starts a rollout and is acted on."""
        fleet = self.go().fleets[name]
        fleet.objects.remove(fleet.infra(fleet.gone))
        fleet.objects.remove(fleet.gone)
        kubelet_says(fleet.machines(fleet.pool)[0], self.worker.now, f"the disk is {fleet.word}")
        put(fleet.pool, "spec.template.spec.version", "v1.34.1")
        pool, now = fleet.pool["metadata"]["name"], self.worker.now
        self.action = Action.objects.create(
            management="local",
            namespace="shared",
            cluster=name,
            planned_at=now,
            at=now,
            action="pause",
            kind="machinepool",
            names=[pool],
            state="succeeded",
            pool_kind="machinepool",
            pool_name=pool,
            reason=f"reason {fleet.word}",
        )
        index_action(self.action)
        self.action.timeline.create(code="confirmed", at=now)
        return self.go()

    def relabel(self, name, team):
        self.fleets[name].cluster["metadata"]["labels"]["team"] = team
        return self.go()

    def delete(self, name):
        del self.fleets[name]
        return self.go()

    def go(self, seconds=60):
        self.worker.see(self.objects).wait(seconds)
        return self

    @property
    def objects(self):
        return [each for fleet in self.fleets.values() for each in fleet.objects]


@pytest.fixture
def shared(db, mirrored):
    mirrored()
    return Namespace()


def reader(selector, role="viewer"):
    return Client(headers=bearer(role, selecting(selector), name=f"{role}-{next(_numbers)}"))


def lists_with(word, selector):
    """The lists that name it."""
    client = reader(selector)
    replies = {path: client.get(f"/api/v1/{path}") for path in LISTS}
    assert {reply.status_code for reply in replies.values()} == {200}
    return {path for path, reply in replies.items() if word in reply.text}


LIVING, GONE = set(LISTS) - {"problems?state=closed"}, set(LISTS) - {"problems"}


def test_a_team_sees_its_own_past_whatever_the_pools_are_labelled(shared):
    shared.make("a", "ml", "apple").make("b", "web", "berry").live("a").live("b")
    assert (lists_with("apple", "team=ml"), lists_with("berry", "team=ml")) == (LIVING, set())
    assert (lists_with("apple", "team=web"), lists_with("berry", "team=web")) == (set(), LIVING)


def test_the_past_follows_a_cluster_that_is_relabelled(shared):
    shared.make("a", "ml", "apple").live("a").relabel("a", "web")
    assert (lists_with("apple", "team=ml"), lists_with("apple", "team=web")) == (set(), LIVING)


def test_a_relabelling_counts_before_history_has_recorded_it(shared, mirrored):
    shared.make("a", "ml", "apple").live("a").fleets["a"].cluster["metadata"]["labels"]["team"] = "web"
    mirrored().load(shared.objects)
    assert (lists_with("apple", "team=ml"), lists_with("apple", "team=web")) == (set(), LIVING)


def test_a_deleted_cluster_goes_by_its_last_labels(shared, mirrored):
    shared.make("a", "web", "apple").live("a").relabel("a", "ml").delete("a")
    assert (lists_with("apple", "team=ml"), lists_with("apple", "team=web")) == (GONE, set())
    mirrored().load([])
    for path in ("/clusters/local/shared/a", "/pools/local/shared/machinepool/apple-pool"):
        assert "is gone" in reader("team=ml").get(path, follow=True).text
        assert reader("team=web").get(path).status_code == 404


@pytest.mark.parametrize("replaced", ["later", "at once", "unwatched"])
def test_a_new_cluster_with_an_old_name_inherits_nothing(shared, replaced):
    old_action = shared.make("a", "ml", "apple").live("a").action
    if replaced == "later":
        shared.delete("a")
    shared.worker.now += timedelta(seconds=30)
    shared.make("a", "web", "berry")
    if replaced == "unwatched":
        shared.worker = Worker(now=shared.worker.now + timedelta(minutes=20))
    shared.live("a")
    log_writer.move(old_action, ActionState.FAILED, "It has timed out at last.")

    assert (lists_with("apple", "team=ml"), lists_with("apple", "team=web")) == (GONE, set())
    assert lists_with("berry", "team=ml") == set() and lists_with("berry", "team=web") >= LIVING


def test_no_selector_sees_a_cluster_that_was_deleted_before_labels_were_kept(shared):
    shared.make("a", "ml", "apple").live("a").delete("a")
    KnownCluster.objects.all().delete()
    assert lists_with("apple", "team=ml") == lists_with("apple", "!absent") == set()
    shared.make("a", "ml", "berry").live("a")
    assert (lists_with("apple", "team=ml"), lists_with("berry", "team=ml")) == (set(), LIVING)


def test_a_cluster_that_is_older_than_this_release_keeps_its_past(shared):
    shared.make("a", "ml", "apple").live("a")
    KnownCluster.objects.all().delete()
    shared.worker = Worker(now=shared.worker.now)
    shared.go()
    assert lists_with("apple", "team=ml") == LIVING


def test_a_pool_inherits_nothing_from_another_teams_pool_of_its_name(shared, mirrored):
    shared.make("a", "ml", "apple", pool="workers").live("a").delete("a")
    shared.make("b", "web", "berry", pool="workers").live("b")
    mirrored().load(shared.objects)
    client, pool = reader("team=web"), "local/shared/machinepool/workers"
    texts = [client.get(path).text for path in (f"/timeline/{pool}", f"/pools/{pool}")]
    assert [("apple" in text, "berry" in text) for text in texts] == [(False, True)] * 2
    sizes = client.get(f"/api/v1/pools/{pool}/history").json()["count"]
    assert sizes == SizeSample.objects.filter(at__gt=SizeSample.objects.get(gone=True).at).count() > 0


def test_a_role_on_a_namespace_adds_to_one_with_a_selector(shared):
    shared.make("a", "ml", "apple").make("b", "web", "berry").live("a").live("b")
    client = signed_in("viewer", selecting("team=ml"))
    for scope, sees_both in (("local/elsewhere", False), ("local/shared", True)):
        grant(client.user, "viewer", scope)
        texts = [client.get(f"/api/v1/{path}").text for path in LIVING]
        assert {("apple" in text, "berry" in text) for text in texts} == {(True, sees_both)}


def test_a_team_sees_and_acknowledges_only_its_part_of_a_problem(shared):
    shared.make("a", "ml", "apple").make("b", "web", "berry").make("c", "web", "cherry").go()
    for fleet in shared.fleets.values():
        kubelet_says(fleet.machines(fleet.pool)[0], shared.worker.now)
    shared.go()
    everyone, ml, web = Client(headers=bearer("viewer")), reader("team=ml", "on-call"), reader("team=web")
    (whole,), (part,) = (each.get("/api/v1/problems").json()["items"] for each in (everyone, ml))
    assert (whole["pools"], part["pools"], part["id"], part["code"]) == (3, 1, whole["id"], whole["code"])

    reply = ml.post(f"/api/v1/problems/{part['id']}/acknowledge", {"note": "Ours"}, "application/json")
    assert reply.json()["acknowledged"]
    for path in (f"/api/v1/problems/{part['id']}", f"/problems/{part['id']}", "/problems", "/metrics"):
        assert "apple" in (text := ml.get(path).text) and "erry" not in text
        assert "berry" in (text := web.get(path).text) and "apple" not in text and "Ours" not in text
    faults = everyone.get(f"/api/v1/problems/{part['id']}").json()["faults"]
    assert [each["machine"] for each in faults if each["acknowledged"]] == ["apple-pool-0"]


def test_acknowledging_needs_the_role_on_each_cluster(shared):
    shared.make("a", "ml", "apple").live("a")
    client = signed_in("viewer", "local/shared")
    grant(client.user, "on-call", selecting("team=web"))
    id = client.get("/api/v1/problems").json()["items"][0]["id"]
    assert client.post(f"/problems/{id}/acknowledge", {"note": "Ours"}).status_code == 403


def test_a_team_is_shown_no_trend_of_its_whole_namespace(shared, mirrored):
    mirrored().load(shared.make("a", "ml", "apple").make("b", "web", "berry").go().objects)
    assert Client(headers=bearer("viewer")).get("/api/v1/upgrade-report").json()["trend"]
    assert reader("team=ml").get("/api/v1/upgrade-report").json()["trend"] == []
    assert "Your access or your filters" in reader("team=ml").get("/rollouts/upgrade").text


def test_a_kept_form_goes_with_a_cluster_that_it_may_name(shared):
    shared.make("a", "ml", "apple").make("b", "web", "berry").go()
    owner = principal("operator", selecting("team=ml"))
    key = keep(owner, Kept())
    shared.relabel("b", "ml")
    assert recall(load_principal(owner.id), key, Kept)
    shared.relabel("a", "web")
    assert recall(load_principal(owner.id), key, Kept) is None


def test_a_gone_clusters_labels_are_kept_while_the_log_names_it(shared, settings):
    shared.make("a", "ml", "apple").make("b", "ml", "berry").make("c", "ml", "cherry")
    shared.live("a").delete("a").delete("b")
    prune(shared.worker.now + timedelta(days=settings.HISTORY_DAYS + 1))
    assert sorted(KnownCluster.objects.values_list("name", flat=True)) == ["a", "c"]
    assert "actions" in lists_with("apple", "team=ml")
