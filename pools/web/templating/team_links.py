"""Puts the team's own links on pages. Each function gives the values that a link's placeholders stand for."""

from jinja2 import pass_context
from jinja2.runtime import Context

from pools.fleet.problems import Sighting
from pools.history.models import MachineLife, Place
from pools.status.health.findings import Finding
from pools.status.machine_rows import MachineRow
from pools.status.summary import ClusterSummary, PoolSummary, region_of
from pools.web.link_templates import LinkSubject, TeamLink, links_for
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.providers.instances import console_name, parse_provider_id


@pass_context
def holder_links(context: Context) -> list[TeamLink]:
    """Of the page's pool or cluster."""
    return _on_page(context, "pool" if isinstance(context["summary"], PoolSummary) else "cluster", {})


@pass_context
def finding_links(context: Context, finding: Finding) -> list[TeamLink]:
    return _on_page(context, "finding", _of_finding(finding))


@pass_context
def machine_links(context: Context, member: MachineRow) -> list[TeamLink]:
    values = _of_instance(member.provider_id, member.build.zone)
    values |= {"machine": member.name, "node": member.node, "address": member.address}
    return _on_page(context, "machine", values, member.labels)


@pass_context
def instance_links(context: Context, provider_id: str) -> list[TeamLink]:
    return _on_page(context, "machine", _of_instance(provider_id, ""))


def departed_links(life: MachineLife) -> list[TeamLink]:
    values = _of_place(life.place) | _of_instance(life.provider_id, life.zone)
    values |= {
        "machine": life.name,
        "node": life.node,
        "address": next((each for _, each in life.addresses), ""),
    }
    return links_for("machine", values, life.place.labels)


def problem_links(place: Place, sighting: Sighting) -> list[TeamLink]:
    return links_for("finding", _of_place(place) | _of_finding(sighting.finding), place.labels)


def _on_page(
    context: Context, subject: LinkSubject, own: dict[str, str], labels: dict[str, str] | None = None
) -> list[TeamLink]:
    summary: PoolSummary | ClusterSummary = context["summary"]
    records: PoolRecords | ClusterRecords = context["records"]
    values = {"management": context["management"], "namespace": summary.namespace}
    if isinstance(summary, PoolSummary):
        values |= {"cluster": summary.cluster, "pool": summary.name, "kind": summary.kind.lower()}
        values |= {"provider": summary.provider, "region": region_of(records)}
    else:
        values |= {"cluster": summary.name, "region": summary.region}
    known = {name: value for name, value in own.items() if value}
    return links_for(subject, values | known, summary.labels | (labels or {}))


def _of_place(place: Place) -> dict[str, str]:
    where = {"management": place.management, "namespace": place.namespace, "cluster": place.cluster}
    return where | {"pool": place.pool_name, "kind": place.pool_kind}


def _of_instance(provider_id: str, zone: str) -> dict[str, str]:
    parsed = parse_provider_id(provider_id)
    values = {name: getattr(parsed, name) for name in ("provider_id", "region", "project", "resource_group")}
    return values | {"instance_id": console_name(provider_id), "zone": zone or parsed.zone}


def _of_finding(finding: Finding) -> dict[str, str]:
    return {
        "code": finding.code,
        "level": finding.level,
        "subject": finding.subject.name if finding.subject else "",
    }
