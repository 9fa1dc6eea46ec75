from tests.support.health import codes, finding, start_over, summary_of
from tests.support.objects import Fleet, ago, put


def raise_version(pool, version="v1.34.1"):
    pool["spec"]["template"]["spec"]["version"] = version


def test_old_kubelets_behind_green_conditions_are_an_unfinished_rollout():
    fleet = Fleet()
    pool = fleet.machine_pool()
    raise_version(pool)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.progress.updated, summary.versions) == ("progressing", 0, {"v1.33.4": 3})


def test_a_pinned_image_is_named_as_the_reason_nothing_will_roll():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AzureMachinePool", spec={"template": {"image": {"id": "golden"}}})
    raise_version(pool)
    message = finding(summary_of(fleet, pool), "image-pinned").message
    assert "will not start" in message
    assert "spec.template.image.id" in message


def test_a_new_machine_that_never_joins_stalls_the_rollout_with_versions_side_by_side():
    fleet = Fleet()
    control_plane, pool = fleet.control_plane(), fleet.deployment()
    control_plane["spec"]["version"] = control_plane["status"]["version"] = "v1.34.2"
    raise_version(pool)
    fleet.machine_set(pool, "web-b", 1, revision=2)["metadata"]["creationTimestamp"] = ago(hours=2)
    start_over(fleet, fleet.find("Machine", "web-b-0"), provisioned=True, hours=2)
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("degraded", ["machine-not-joining", "rollout-stalled"])
    assert "It waits for machine web-b-0. 0 of 3" in summary.findings[1].message
    assert summary.findings[1].subject.name == "web-b-0"
    assert summary.findings[1].details == (
        "Control plane: v1.34.2",
        "Wanted for this pool: v1.34.1",
        "Running on 3 machines: v1.33.4",
    )


def test_four_machine_sets_are_one_rollout_with_counts_per_set():
    fleet = Fleet()
    pool = fleet.deployment(replicas=1)
    for revision, name in enumerate(["web-b", "web-c", "web-d"], start=2):
        newest = fleet.machine_set(pool, name, 1, revision)
    newest["metadata"]["creationTimestamp"] = ago(minutes=1)
    put(pool, "spec.rollout.after", ago(minutes=2))
    pool["spec"]["replicas"] = 4
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.findings) == ("progressing", ())
    assert [(each.machines, each.current) for each in summary.progress.sets] == [(1, False)] * 3 + [(1, True)]


def test_a_rollout_that_waits_for_deletions_says_so():
    fleet = Fleet()
    pool = fleet.deployment()
    put(pool, "spec.rollout.strategy.type", "OnDelete")
    raise_version(pool)
    fleet.machine_set(pool, "web-b", 0, revision=2)
    summary = summary_of(fleet, pool, days=9)
    assert (summary.health, codes(summary)) == ("progressing", ["rollout-needs-you"])
