"""What a reply of the API says is old or missing, as warnings."""

from capi_dashboard.terminal.client import DashboardClient, Json

GAP_FIELDS = ("scope_warnings", "not_live", "partial", "database_outage")


def gap_warnings(reply: Json) -> list[str]:
    warnings = list(reply.get("scope_warnings", ()))
    if names := reply.get("not_live"):
        warnings.append(f"the data of {', '.join(names)} is out of date or missing.")
    if names := reply.get("partial"):
        warnings.append(f"some objects of {', '.join(names)} cannot be read, so this list may be incomplete.")
    return warnings


def outage_warning(reply: Json) -> str:
    outage = reply.get("database_outage")
    return f"nothing has been recorded since {outage['since']}. {outage['message']}" if outage else ""


def selector_warnings(client: DashboardClient, selector: str) -> list[str]:
    """For an empty list: a misspelt label must not pass for a quiet fleet."""
    matches = any(client.get(path, selector=selector, limit=1)["count"] for path in ("pools", "clusters"))
    return [] if matches else ["no pool or cluster has these labels."]
