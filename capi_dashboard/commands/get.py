import sys
from argparse import Namespace

from capi_dashboard.terminal.client import DashboardClient, Json, MissingError
from capi_dashboard.terminal.exits import ExitCode, TerminalError, exit_codes
from capi_dashboard.terminal.gaps import gap_warnings, outage_warning, selector_warnings
from capi_dashboard.terminal.listings import cells, columns_of
from capi_dashboard.terminal.text import print_json, print_table, say

# These come from the database. The other lists come from the mirror, which goes on without it.
_RECORDED = ("problems", "rollouts", "campaigns", "schedules")
_UNRECORDED = {"id": "not recorded", "opened_at": None, "acknowledged": False}
# Each filter, with the lists that take it.
_FILTERS = {"image": ("pools", "machines"), "instance_type": ("pools", "machines"), "age": ("machines",)}


@exit_codes()
def run(arguments: Namespace) -> None:
    kind, selector = arguments.kind, ",".join(arguments.selector)
    if not all(map(str.strip, arguments.selector)):
        # Most likely an unset shell variable, which must not mean "everything".
        raise TerminalError("--selector was given an empty value.", ExitCode.USAGE)
    filters, client = _filters(arguments), DashboardClient.from_environment()
    try:
        found = client.every(kind, selector=selector, **filters)
    except MissingError:
        raise TerminalError(
            f"{client.address} has no list of {kind}. Check the address and its version."
        ) from None
    if "selector" in found.get("ignored", ()):
        raise TerminalError(f"This dashboard cannot narrow {kind} by label.", ExitCode.USAGE)
    if ignored := [name for name in filters if name in found.get("ignored", ())]:
        raise TerminalError(f"This dashboard cannot narrow {kind} by {_flag(ignored[0])}.", ExitCode.USAGE)
    warnings = _warnings(found)
    if selector and kind in _RECORDED and not (warnings or found["items"]):
        warnings = selector_warnings(client, selector)
    outage = outage_warning(found)
    incomplete = bool(warnings or (outage and kind in _RECORDED))
    if outage:
        warnings.append(outage)
    if arguments.output == "json":
        print_json(found)
    elif items := [*(each | _UNRECORDED for each in found.get("unrecorded", ())), *found["items"]]:
        columns = columns_of(kind, wide=arguments.output == "wide")
        print_table(list(columns), (cells(columns, item) for item in items))
    else:
        narrowed = " with these filters" if filters else " with these labels" * bool(selector)
        say(f"No {kind}{narrowed}{' can be seen' * incomplete}.")
    for warning in warnings:
        say(f"Warning: {warning}")
    if incomplete and not arguments.allow_incomplete:
        sys.exit(ExitCode.INCOMPLETE)


def _filters(arguments: Namespace) -> dict[str, str]:
    given = {name: value for name in _FILTERS if (value := getattr(arguments, name)) is not None}
    for name, value in given.items():
        if arguments.kind not in _FILTERS[name]:
            raise TerminalError(
                f"{_flag(name)} applies only to {' and '.join(_FILTERS[name])}.", ExitCode.USAGE
            )
        if not value.strip():
            raise TerminalError(f"{_flag(name)} was given an empty value.", ExitCode.USAGE)
    return given


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _warnings(found: Json) -> list[str]:
    warnings = gap_warnings(found)
    if found["count"] != len(found["items"]):
        warnings.append(
            f"the list changed as it was read: this is {len(found['items'])} of {found['count']}."
        )
    return warnings
