import csv
import io
from datetime import UTC, datetime

import pytest

from pools.history.rollouts.upgrade_target import VersionError, typed_target
from tests.support.health import unseen
from tests.support.people import signed_in
from tests.support.upgrades import cluster_on

FIXED = "v1.33.6,v1.34.2"


@pytest.mark.parametrize(
    ("running", "verdict"),
    [
        *[(each, "on") for each in ("v1.33.6", "v1.33.9-eks-1", "v1.34.2", "v1.36.1", "v1.37.0", "v1.37")],
        *[(each, "behind") for each in ("v1.32.9", "v1.32", "v1.33.5", "v1.34.1", "v1.35.9", "v1.36.0")],
        *[(each, "unknown") for each in ("v1.34", "", "latest")],
    ],
)
def test_each_minor_version_is_judged_by_its_own_target(running, verdict):
    assert typed_target(f"{FIXED},v1.36.1").judge(running) == verdict


@pytest.mark.parametrize(
    ("target", "verdict"),
    [("v1.34.9", "unknown"), ("v1.34.0", "on"), ("v1.34", "on"), ("v1.33.9", "on"), ("v1.35.1", "behind")],
)
def test_a_minor_version_proves_no_patch(target, verdict):
    assert typed_target(target).judge("v1.34") == verdict


@pytest.mark.parametrize("typed", ["1.34.2 and V1.33.6", " v1.33.6;\tv1.34.2, ", f"{FIXED},v1.33.6"])
def test_targets_may_be_typed_in_any_order_or_spelling(typed):
    assert typed_target(typed) == typed_target(FIXED)


def test_two_targets_for_one_minor_version_are_refused():
    with pytest.raises(VersionError, match=r"not both v1\.33\.6 and v1\.33\.7"):
        typed_target("v1.33.6 v1.33.7")


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


@pytest.fixture
def objects():
    return [
        *cluster_on("a", "v1.33.6", "web"),
        *cluster_on("b", "v1.34.1", "web"),
        *cluster_on("c", "v1.33.5", "ml"),
        *cluster_on("canary", "v1.35.0", replicas=1),
    ]


@pytest.fixture
def local(mirrored, objects):
    local = mirrored()
    local.load(objects, now=datetime.now(UTC))
    return local


def report(viewer, **query):
    return viewer.get("/api/v1/upgrade-report", query).json()


def test_the_report_takes_several_targets_filters_and_groups(viewer, local):
    whole = report(viewer, version=FIXED, group="team")

    assert {each["cluster"]: (each["status"], each["target"]) for each in whole["items"]} == {
        "a": ("on", "v1.33.6"),
        "b": ("behind", "v1.34.2"),
        "c": ("behind", "v1.33.6"),
        "canary": ("on", "v1.34.2"),
    }
    assert (whole["version"], whole["targets"]) == ("v1.34.2", FIXED.split(","))
    assert [(each["value"], each["machines"]["percent"]) for each in whole["groups"]] == [
        ("ml", 0),
        ("web", 50),
        (None, 100),
    ]
    assert report(viewer, version=FIXED.split(","))["items"] == whole["items"]
    only = report(viewer, cluster="C")
    assert (only["version"], only["machines"]["total"], only["machines"]["behind"]) == ("v1.34.1", 3, 3)
    assert "No pool matches" in viewer.get("/rollouts/upgrade?q=nothing").text


def test_one_machine_does_not_set_the_target_but_is_offered(viewer, local):
    page = viewer.get("/rollouts/upgrade").text

    assert "Upgrade to v1.34.1" in page and 'href="?version=v1.35.0"' in page


def test_the_csv_flags_partial_data(viewer, local):
    def data():
        rows = csv.DictReader(io.StringIO(viewer.get("/rollouts/upgrade.csv").text))
        return [(row["cluster"], row["data"]) for row in rows]

    assert {state for _, state in data()} == {"live"}
    local.put(unseen("cluster.x-k8s.io", "MachinePool"))
    assert {state for _, state in data()} == {"partial"} and ("", "partial") in data()


def test_many_clusters_are_one_row_each_and_lead_to_their_pools(viewer, mirrored):
    mirrored().load([each for n in range(60) for each in cluster_on(f"c{n:02}", "v1.33.5", replicas=1)])

    page = viewer.get("/rollouts/upgrade?version=v1.34").text

    assert (page.count("cluster-line"), page.count("pool-line")) == (50, 0) and "cluster=c07" in page
    assert viewer.get("/rollouts/upgrade?version=v1.34&cluster=c07").text.count("pool-line") == 1
