"""What is kept between requests equals what a walk of the whole fleet gives, for any reader."""

import random
from collections import Counter, defaultdict
from datetime import timedelta

import pytest

from pools.access.principal import Principal
from pools.access.roles import Role, Scope, ScopedRole
from pools.fleet import kept, listing
from pools.fleet.connections import mirror
from pools.fleet.contents import ClusterRow, Fleet, PoolRow, as_shown, not_live
from pools.fleet.overview import facet_values, listed_pools, overview_of
from pools.fleet.problems import Reach
from pools.fleet.ready_totals import ready_totals
from pools.fleet.selector import parse_selector
from pools.fleet.view import FleetView
from pools.history.problems import current
from pools.history.problems.acknowledging import acknowledge
from pools.history.problems.attention import current_problems
from pools.history.problems.queries import open_problems, problems_version
from pools.status.summary import ClusterSummary, PoolSummary
from tests.support import objects
from tests.support.controllers import controller
from tests.support.problems import kubelet_says, on_call_view, revive
from tests.support.timeline import kill_node
from topology.mirror.recent import Recent

pytestmark = pytest.mark.django_db

SCOPES = [[""], ["west"], ["west/a"], ["east/b", "west/a", "west/c"]]
SELECTORS = ["", "", "tier=gold", "tier!=gold"]
FILTERS = [{}, {}, {"health": "attention"}, {"namespace": "a"}, {"q": "web"}, {"management": "East"}]
SORTS = [sign + name for name in listing.SORTS for sign in ("", "-")]


class Estate:
    def __init__(self, mirrored, seed):
        self.chance, self.now = random.Random(seed), objects.NOW
        self.mirrors = {name: mirrored(name) for name in ("west", "east")}
        self.teams = {(name, team): self._team(team) for name in self.mirrors for team in "abc"}
        self.extra = {name: [] for name in self.mirrors}
        for name, each in self.mirrors.items():
            each.store()
            self._load(name)

    def _team(self, name):
        fleet = objects.Fleet(name, name)
        fleet.cluster["metadata"]["labels"]["tier"] = self.chance.choice(["gold", "tin"])
        for pool in self.chance.sample(["web", "jobs", "cache"], self.chance.randint(1, 3)):
            fleet.deployment(pool, self.chance.randint(2, 4))
        return fleet

    def _load(self, name):
        own = [raw for (home, _), fleet in self.teams.items() if home == name for raw in fleet.objects]
        self.mirrors[name].load([*own, *self.extra[name]], self.now)

    def change(self):
        chance = self.chance
        self.now += timedelta(seconds=chance.choice([1, 5, 20, 25]))
        name, team = key = chance.choice(list(self.teams))
        fleet = self.teams[key]
        machine = chance.choice([raw for raw in fleet.objects if raw["kind"] == "Machine"])
        match chance.randrange(14):
            case 0 | 1 | 2 | 3 | 4:
                chance.choice([kill_node, kubelet_says])(machine, self.now - timedelta(minutes=20))
            case 5 | 6:
                revive(machine, self.now)
            case 7:
                self.teams[key] = self._team(team)
            case 8:
                fleet.cluster["metadata"]["labels"]["tier"] = chance.choice(["gold", "tin"])
            case 9:
                self.extra[name] = [] if self.extra[name] else [controller()]
            case 10:
                fleet.objects[:] = [raw for raw in fleet.objects if raw["kind"] != "Cluster"]
            case _:
                self._acknowledge()
        for each, fed in self.mirrors.items():
            self._load(each)
            # History sometimes lags behind the mirror.
            if chance.random() < 0.8:
                fed.store()
        if chance.random() < 0.15:
            self.mirrors[name].fail(f"Cause {chance.randrange(2)}.")

    def _acknowledge(self):
        view = on_call_view(self.now)
        if found := open_problems(view):
            until = self.chance.choice([None, self.now + timedelta(minutes=1)])
            acknowledge(view, self.chance.choice(found).id, f"Seen at {self.now}", until)


def view_for(scopes, selector, now):
    roles = tuple(ScopedRole(Role.VIEWER, Scope.parse(each)) for each in scopes)
    return FleetView(Principal("1", "reader", "local", roles), parse_selector(selector), now)


def walked(view):
    pools, clusters = [], []
    for found in mirror().summaries(PoolSummary, ClusterSummary):
        name, live = found.status.name, found.status.state == "live"
        pools += [PoolRow(name, as_shown(each, found.status), live) for each in found.pools.values()]
        clusters += [ClusterRow(name, each, live) for each in found.clusters.values()]
    pools, clusters = (
        [row for row in rows if view.can_see(row.management, row.summary.namespace)]
        for rows in (pools, clusters)
    )
    pools = [row for row in pools if view.selector.matches(row.labels)]
    holders = {row.cluster_id for row in pools}
    clusters = [e for e in clusters if e.cluster_id in holders or view.selector.matches(e.summary.labels)]
    return Fleet(view.fleet.statuses, pools, clusters)


def narrowed(fleet, filters):
    pools = listing.select(fleet.pools, filters | {"health": ""})
    if len(pools) == len(fleet.pools):
        return fleet
    holders = {row.cluster_id for row in pools}
    return Fleet(fleet.statuses, pools, [row for row in fleet.clusters if row.cluster_id in holders])


def plain_totals(fleet):
    summaries = [row.summary for row in fleet.pools]
    return {
        "clusters": sum(row.summary.exists for row in fleet.clusters),
        "healths": Counter(each.health for each in summaries),
        "pools": len(summaries),
        "attention": sum(each.needs_attention for each in summaries),
        "machines": ready_totals((row.summary, row.live) for row in fleet.pools),
        "rollouts": sum(each.progress.under_way for each in summaries),
    }


def described(reach, problem, acknowledged, as_last_seen):
    note = problem and problem.acknowledgement and problem.acknowledgement.note
    stored = problem and (problem.id, len(problem.current), problem.unacknowledged, note)
    return repr((sorted(map(repr, reach.sightings)), stored, acknowledged, as_last_seen))


def plain_problems(view, fleet, filtered):
    stored = {each.id: each for each in open_problems(view)}
    recorded, groups = current._recorded(stored.values()), defaultdict(list)
    for sightings, digest in current._in_the_mirror(view, fleet):
        if filtered and not sightings[0].holder:
            continue
        faults = sorted(recorded[sightings[0].place], key=lambda each: each.row.id)
        if current.digest_of_faults(faults) == digest:
            for each in faults:
                groups[each.row.problem].append((each.sighting, each.is_quiet))
        else:
            by_cause = {each.sighting.cause: each.row.problem for each in faults}
            for seen in sightings:
                groups[by_cause.get(seen.cause, seen.cause)].append((seen, False))
    for id, group in groups.items():
        reach = Reach(seen for seen, _ in group)
        stale = all(each.management in not_live(fleet.statuses) for each in reach.places)
        yield described(reach, stored.get(id), all(quiet for _, quiet in group), stale)


@pytest.mark.parametrize("seed", range(3))
def test_what_is_kept_equals_a_walk_of_the_fleet(mirrored, monkeypatch, seed):
    monkeypatch.setattr(kept, "_values", Recent(500 if seed == 0 else kept.MOST_ROWS_KEPT))
    estate, seen = Estate(mirrored, seed), set()
    chance = estate.chance
    readers = [([""], "", {}, "health")]
    readers += [[*map(chance.choice, (SCOPES, SELECTORS, FILTERS, SORTS))] for _ in range(5)]
    for _ in range(50):
        estate.change()
        for scopes, selector, filters, sort in chance.sample(readers, 4):
            view = view_for(scopes, selector, estate.now)
            fleet = walked(view)
            assert view.fleet == fleet
            expected = listing.ordered(listing.select(fleet.pools, filters), sort)
            assert listed_pools(view, filters, sort) == expected
            for name, values in facet_values(view).items():
                assert sorted(values) == sorted({v for row in fleet.pools for v in listing.FACETS[name](row)})

            overview, part = overview_of(view, filters), narrowed(fleet, filters)
            assert overview.totals == overview.totals | plain_totals(part)
            found = current_problems(view, overview)
            plain = plain_problems(view, part, filtered=part is not fleet)
            assert sorted(described(*each) for each in found) == sorted(plain)
            assert found == sorted(found, key=lambda each: (each.acknowledged, each.reach.urgency))
            seen |= {(bool(each.problem), each.acknowledged) for each in found}
    assert seen == {(False, False), (True, False), (True, True)}


def test_a_change_leaves_the_other_rows_and_problems_as_they_were(mirrored, django_assert_num_queries):
    local, now = mirrored(), objects.NOW
    teams = {name: objects.Fleet(name, name) for name in "ab"}
    machines = {name: fleet.machines(fleet.deployment(name, 4)) for name, fleet in teams.items()}

    def kill(name, number):
        kill_node(machines[name][number], now - timedelta(minutes=20))
        local.load([raw for each in teams.values() for raw in each.objects], now).store()

    def read():
        view = view_for([""], "", now)
        problems = {each.reach.lead.name: each for each in current_problems(view, overview_of(view, {}))}
        versions = {name: problems_version(view_for([f"local/{name}"], "", now)) for name in teams}
        return dict(zip(teams, view.fleet.pools, strict=True)), problems, versions

    local.store()
    kill("a", 0)
    kill("b", 0)
    before = read()
    # One for each look at the stamps, and no row is loaded.
    with django_assert_num_queries(3):
        assert read() == before
    kill("b", 1)
    rows, problems, versions = after = read()
    assert rows["a"] is before[0]["a"] and problems["a"] is before[1]["a"] and versions["a"] == before[2]["a"]
    assert all(new["b"] != old["b"] for old, new in zip(before, after, strict=True))


def test_a_value_that_an_error_left_half_updated_is_not_used_again():
    with pytest.raises(KeyError), kept.kept("broken", list) as value:
        value.append("half")
        raise KeyError
    with kept.kept("broken", list) as value:
        assert value == []
