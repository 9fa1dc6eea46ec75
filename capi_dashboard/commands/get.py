from argparse import Namespace

from capi_dashboard.terminal.client import DashboardClient, Json, MissingError
from capi_dashboard.terminal.exits import ExitCode, TerminalError, exit_codes
from capi_dashboard.terminal.listings import COLUMNS, cells
from capi_dashboard.terminal.text import print_json, print_table, say


@exit_codes()
def run(arguments: Namespace) -> None:
    kind, selector = arguments.kind, ",".join(arguments.selector)
    if not all(map(str.strip, arguments.selector)):
        # Most likely an unset shell variable, which must not mean "everything".
        raise TerminalError("--selector was given an empty value.", ExitCode.USAGE)
    client = DashboardClient.from_environment()
    try:
        found = client.every(kind, selector=selector)
    except MissingError:
        raise TerminalError(
            f"{client.address} has no list of {kind}. Check the address and its version."
        ) from None
    if "selector" in found.get("ignored", ()):
        raise TerminalError(f"This dashboard cannot narrow {kind} by label.", ExitCode.USAGE)
    warnings = _warnings(found)
    if arguments.output == "json":
        print_json(found)
    elif items := [*(each | _UNRECORDED for each in found.get("unrecorded", ())), *found["items"]]:
        print_table(list(COLUMNS[kind]), (cells(kind, item) for item in items))
    else:
        say(f"No {kind}{' with these labels' * bool(selector)}{' can be seen' * bool(warnings)}.")
    for warning in warnings:
        say(f"Warning: {warning}")


_UNRECORDED = {"id": "not recorded", "opened_at": None, "acknowledged": False}


def _warnings(found: Json) -> list[str]:
    warnings = []
    if names := found.get("not_live"):
        warnings.append(f"the data of {', '.join(names)} is out of date or missing.")
    if names := found.get("partial"):
        warnings.append(f"some objects of {', '.join(names)} cannot be read, so this list may be incomplete.")
    if outage := found.get("database_outage"):
        warnings.append(f"nothing has been recorded since {outage['since']}. {outage['message']}")
    if found["count"] != len(found["items"]):
        warnings.append(
            f"the list changed as it was read: this is {len(found['items'])} of {found['count']}."
        )
    return warnings
