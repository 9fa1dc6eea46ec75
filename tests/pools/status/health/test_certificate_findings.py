import pytest

from tests.support.health import codes, delete, finding, summary_at, summary_of
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from topology.graph.index import Index
from topology.records import keys


def control_plane(*days_left):
    fleet = Fleet()
    pool = fleet.control_plane()
    for machine, days in zip(fleet.machines(pool), days_left, strict=True):
        machine["status"]["certificatesExpiryDate"] = ago(days=-days)
    return fleet, pool


@pytest.mark.parametrize(
    ("days", "health", "levels"),
    [
        (31, "healthy", []),
        (30, "healthy", ["notice"]),
        (8, "healthy", ["notice"]),
        (7, "degraded", ["degraded"]),
    ],
)
def test_the_level_follows_the_earliest_end(days, health, levels):
    summary = summary_of(*control_plane(300, days, 300))
    assert (summary.health, [each.level for each in summary.findings]) == (health, levels)
    assert (summary.certificates_expire - NOW).days == days


def test_the_finding_gives_the_date_the_machine_and_a_rollout():
    found = finding(summary_of(*control_plane(5, 3, 300)), "certificates-expiring")
    assert found.subject.name == "control-1" and "2026-06-04" in found.message
    assert "rollout" in found.next_step and "Nothing is set to renew" in found.message
    assert [detail.partition(":")[0] for detail in found.details] == ["control-1", "control-0"]


@pytest.mark.parametrize(("days", "words"), [(25, "is set to replace"), (10, "has not yet")])
@pytest.mark.parametrize("field", ["rollout.before", "rolloutBefore"])
def test_it_says_whether_the_control_plane_renews_them_itself(field, days, words):
    fleet, pool = control_plane(days, 300, 300)
    put(pool, f"spec.{field}.certificatesExpiryDays", 21)
    assert words in finding(summary_of(fleet, pool), "certificates-expiring").message


def test_the_annotation_counts_and_a_deleting_machine_does_not():
    fleet = Fleet()
    pool = fleet.control_plane()
    annotate(fleet.machines(pool)[0], keys.CERTIFICATES_EXPIRY, ago(days=-2))
    assert codes(summary_of(fleet, pool)) == ["certificates-expiring"]
    delete(fleet.machines(pool)[0], minutes=1)
    assert codes(summary_of(fleet, pool)) == []


def test_an_expiry_is_named_on_every_pool_of_the_cluster_that_it_cut_off():
    fleet, control = control_plane(-1, -2, -1)
    workers = fleet.deployment()
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False", "ProbeFailed", since=ago(days=1))
    summary = summary_of(fleet, control)
    assert (summary.health, summary.reason) == ("failed", "Certificates expired")

    stored = Index(fleet.records(workers).records()).pool(fleet.records(workers).key)
    assert (
        "control-1 expired on 2026-05-30" in finding(summary_at(stored, NOW), "cluster-unreachable").message
    )


def test_certificates_that_are_still_valid_are_not_blamed_for_an_outage():
    fleet, _ = control_plane(2, 2, 2)
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False", "ProbeFailed", since=ago(days=1))
    found = finding(summary_of(fleet, fleet.deployment()), "cluster-unreachable")
    assert "certificates" not in found.message + found.next_step
