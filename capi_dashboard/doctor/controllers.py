"""Checks the providers' controllers, and the optional permissions for that."""

from collections.abc import Iterator

from django.conf import settings

from capi_dashboard.doctor.clusters import client_of
from capi_dashboard.doctor.results import Result
from pools.status.state.controllers import how_to_revive, is_down
from topology.controllers.checking import CRDS, DEPLOYMENTS, LEASES, NOT_PERMITTED, check_controllers
from topology.controllers.dependence import stopped

_GRANT = "\n".join(
    [
        "To check them, add these rules to the dashboard's ClusterRole (rbac.controllers in the chart).",
        *(
            f"- {{apiGroups: [{each.group}], resources: [{each.plural}], verbs: [list]}}"
            for each in (DEPLOYMENTS, LEASES, CRDS)
        ),
    ]
)


def controllers(management: str) -> Iterator[Result]:
    client = client_of(management)
    report = check_controllers(client, settings.NAMESPACES)
    # The check is optional, so an installation without it has nothing to put right.
    if report.unchecked == NOT_PERMITTED:
        yield Result("ok", "Controllers are not checked: the optional permissions are not granted.", _GRANT)
    elif report.unchecked:
        yield Result("ok", f"Controllers are not checked. {report.unchecked}")
    for each in report.controllers:
        subject = f"The {each.provider} controller {each.version}".rstrip()
        if each.state == "running":
            yield Result("ok", f"{subject} is running.")
        elif each.state == "down":
            needed = each in stopped(report.controllers)
            yield Result("fail" if needed else "warn", f"{is_down(each)} {each.reason}", how_to_revive(each))
        else:
            fix = "" if client.allowed("list", LEASES, each.namespace) else _GRANT
            yield Result("warn", f"{subject} is not checked. {each.reason}", fix)
