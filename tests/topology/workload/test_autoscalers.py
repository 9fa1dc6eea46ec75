"""The cluster autoscaler's status, from its ConfigMap to a pool's findings."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from pools.status.pool_status import pool_status
from pools.status.state.target import NO_MEMORY
from tests.support.objects import NOW, Fleet, annotate
from tests.support.waiting import wait_for
from tests.support.workload import put_secret, reader_access
from topology.graph.index import Index
from topology.kube.errors import Forbidden
from topology.records import AutoscalerReport, keys, read
from topology.workload import autoscalers
from topology.workload.autoscaler_status import Condition, read_status
from topology.workload.autoscalers import AutoscalerReports, report_for
from topology.workload.client import CONFIG_MAPS, WorkloadUnreadable
from topology.workload.sources import Sources

SINCE = NOW - timedelta(minutes=12)
TEXT = """Cluster-autoscaler status at 2027-01-02 11:00:05.123456789 +0100 CET:
Cluster-wide:
  Health:      Healthy (ready=3 unready=0 notStarted=0 longNotStarted=0 registered=3 longUnregistered=0)
               LastProbeTime:      2027-01-02 10:00:04.5 +0000 UTC m=+900.1
               LastTransitionTime: 0001-01-01 00:00:00 +0000 UTC

NodeGroups:
  Name:        MachineDeployment/default/web
  Health:      Healthy (ready=3 cloudProviderTarget=3 (minSize=2, maxSize=5))
               LastTransitionTime: 2027-01-01 08:00:00 +0000 UTC
  ScaleUp:     Backoff (ready=3 cloudProviderTarget=3)
               LastProbeTime:      2027-01-02 10:00:04.5 +0000 UTC m=+900.1
               LastTransitionTime: 2027-01-02 09:48:00 +0000 UTC m=+180.3
  ScaleDown:   NoCandidates (candidates=0)
               LastTransitionTime: 2027-01-01 08:00:00 +0000 UTC
"""


def config_map(status="Backoff", at=NOW, name="MachineDeployment/default/web", health="Healthy"):
    error = {"errorCode": "QuotaExceeded", "errorMessage": "No cores left for abcdef.0123456789abcdef"}
    scale_up = {"status": status, "backoffInfo": error, "lastTransitionTime": SINCE}
    document = {
        "time": f"{at:%Y-%m-%d %H:%M:%S}.000000001 +0000 UTC",
        "clusterWide": {"health": {"status": health, "lastTransitionTime": SINCE.isoformat()}},
        "nodeGroups": [{"name": name, "scaleUp": scale_up}],
    }
    return {"metadata": {"name": autoscalers.NAME}, "data": {"status": yaml.safe_dump(document)}}


def autoscaled(fleet, low=2, high=5):
    pool = fleet.deployment()
    annotate(pool, keys.CORE_GROUP + keys.AUTOSCALER_MIN, str(low))
    annotate(pool, keys.CORE_GROUP + keys.AUTOSCALER_MAX, str(high))
    return pool


def summary_with(raw):
    fleet = Fleet()
    pool = autoscaled(fleet)
    report = report_for(read(pool), "", read_status(raw), NOW)
    return pool_status(fleet.records(pool, report), NOW, NO_MEMORY).summary


def test_a_back_off_is_told_with_its_redacted_error_and_its_start():
    summary = summary_with(config_map())
    [finding] = summary.findings
    assert (summary.health, finding.code, finding.since) == ("healthy", "autoscaler-backoff", SINCE)
    assert "QuotaExceeded: No cores left for [redacted]" in finding.message


@pytest.mark.parametrize(
    ("raw", "codes"),
    [
        (config_map(at=NOW - timedelta(minutes=6)), ["autoscaler-silent"]),
        (config_map("Unhealthy"), ["autoscaler-halted"]),
        (config_map("NoActivity", health="Unhealthy"), ["autoscaler-halted"]),
        (config_map("InProgress"), []),
        (config_map(name="MachineDeployment/other/web"), []),
    ],
)
def test_only_a_current_report_of_this_pool_counts(raw, codes):
    assert [each.code for each in summary_with(raw).findings] == codes


def test_the_text_of_older_autoscalers_is_read():
    status = read_status({"data": {"status": TEXT}})
    assert status.at == datetime(2027, 1, 2, 10, 0, 5, 123456, UTC)
    assert status.health == Condition("Healthy")
    since = datetime(2027, 1, 2, 9, 48, tzinfo=UTC)
    assert status.scale_ups == {"MachineDeployment/default/web": Condition("Backoff", since)}


@pytest.mark.parametrize("content", [None, "", "[1]", "a: [", "nodeGroups: 5", "a: &a [*a]", "time: ' '"])
def test_anything_else_is_not_taken_for_a_status(content):
    with pytest.raises(WorkloadUnreadable):
        read_status({"data": {"status": content}})


def test_a_group_that_a_clouds_provider_sizes_is_found_by_its_name_or_left_alone():
    pool = Fleet().machine_pool(kind="AWSMachinePool")
    annotate(pool, keys.REPLICAS_MANAGED_BY, "external-autoscaler")
    status = read_status(config_map(name="workers"))
    assert report_for(read(pool), "workers", status, NOW).state == "backoff"
    assert report_for(read(pool), "other", status, NOW) is None


@pytest.mark.parametrize(("low", "high", "codes"), [(2, 3, ["at-maximum"]), (2, 4, []), (3, 3, [])])
def test_a_pool_at_its_maximum_says_so_and_stays_healthy(low, high, codes):
    fleet = Fleet()
    summary = pool_status(fleet.records(autoscaled(fleet, low, high)), NOW, NO_MEMORY).summary
    assert (summary.health, [each.code for each in summary.findings]) == ("healthy", codes)


def test_the_shipped_role_reads_that_one_config_map_and_is_optional(
    api_server, namespace, workload, monkeypatch
):
    monkeypatch.setattr(autoscalers, "POLL_EVERY", 0.1)
    fleet, path = Fleet(namespace=namespace), "/api/v1/namespaces/kube-system/configmaps"
    pool = read(autoscaled(fleet))
    index, sources = fleet.index(), Sources(lambda: api_server.client, secrets=True)
    reports = AutoscalerReports(sources)

    def report():
        reports.sync(index)
        return index.pool(pool.key).autoscaler_report

    def says(state, words=""):
        wait_for(lambda: (found := report()) and found.state == state and words in found.message)

    put_secret(api_server, namespace, "shop", reader_access(workload))
    try:
        says("unread", "There is no ConfigMap")
        group = f"MachineDeployment/{namespace}/web"
        workload.request("POST", path, config_map(at=datetime.now(UTC) + timedelta(days=1), name=group))
        says("backoff", "QuotaExceeded")
        assert Index(index.pool(pool.key).records()).pool(pool.key).autoscaler_report == report()
        with pytest.raises(Forbidden):
            sources.connect(namespace, "shop").get(CONFIG_MAPS, "kube-system", "another")

        monkeypatch.setattr(autoscalers, "STALE_AFTER", timedelta(seconds=0.5))
        says("stale")

        reports.stop()
        accounts = "/api/v1/namespaces/kube-system/serviceaccounts"
        workload.request("POST", accounts, {"metadata": {"name": namespace}})
        token = workload.request("POST", f"{accounts}/{namespace}/token", {"spec": {}})["status"]["token"]
        put_secret(api_server, namespace, "shop", workload.server.access() | {"user": {"token": token}})
        reports = AutoscalerReports(sources)
        says("unread", "may not get the ConfigMap")

        index.remove(pool.ref)
        reports.sync(index)
        assert not [each for each in index.records() if isinstance(each, AutoscalerReport)]
    finally:
        reports.stop()
        workload.request("DELETE", f"{path}/{autoscalers.NAME}")
