"""The deprecated APIs that a workload cluster's API server has been asked for since it started."""

from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from topology.kube.errors import Forbidden
from topology.records.versions import Version, parse_version
from topology.workload.client import WorkloadUnreadable, explain
from topology.workload.sources import Sources

METRIC = "apiserver_requested_deprecated_apis"
# Every API server has this one, whereas the other is absent until a deprecated API is used.
_ALWAYS_THERE = "apiserver_request_total"


class MetricsForbidden(WorkloadUnreadable):
    """The permission is optional."""


class DeprecatedApi(NamedTuple):
    name: str  # such as flowcontrol.apiserver.k8s.io/v1beta3 flowschemas
    removed_in: Version


def read_deprecated_apis(
    sources: Sources, namespace: str, cluster: str, seconds: float
) -> list[DeprecatedApi]:
    """Those for which a removal is planned. Raises WorkloadUnreadable."""
    try:
        return deprecated_in(sources.connect(namespace, cluster).with_timeout(seconds).metrics())
    except Forbidden as error:
        raise MetricsForbidden(explain(error, "get /metrics")) from None
    # The server is not trusted to send even the right shape.
    except Exception as error:
        raise WorkloadUnreadable(explain(error, "get /metrics")) from None


def deprecated_in(metrics: str) -> list[DeprecatedApi]:
    if _ALWAYS_THERE not in metrics:
        raise WorkloadUnreadable("Its /metrics are not those of a Kubernetes API server.")
    # The whole text runs to megabytes, and the parser is slow.
    lines = "\n".join(line for line in metrics.splitlines() if line.startswith(METRIC + "{"))
    found = set()
    for family in text_string_to_metric_families(lines):
        for labels in (sample.labels for sample in family.samples if sample.value):
            if removed_in := parse_version(labels.get("removed_release", "")):
                version = "/".join(filter(None, (labels["group"], labels["version"])))
                found.add(DeprecatedApi(f"{version} {labels['resource']}"[:200], removed_in))
    return sorted(found, key=lambda each: each.name)
