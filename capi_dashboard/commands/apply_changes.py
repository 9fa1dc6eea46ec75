import os
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path
from urllib.parse import urljoin

import msgspec
from msgspec.structs import replace

from capi_dashboard.checkout.applying import apply_change
from capi_dashboard.checkout.changes import WaitingChange
from capi_dashboard.checkout.files import Checkout
from capi_dashboard.checkout.locating import Locator
from capi_dashboard.checkout.refusals import Elsewhere, Refusal
from capi_dashboard.checkout.report import print_made, say_not_made, say_refused
from capi_dashboard.checkout.repository import Repository, address_of, find_repository
from capi_dashboard.terminal.client import DashboardClient, MissingError
from capi_dashboard.terminal.exits import ExitCode, TerminalError, exit_codes
from capi_dashboard.terminal.text import say


@exit_codes()
def run(arguments: Namespace) -> None:
    given = [arguments.folder, *arguments.management, arguments.repository, *arguments.revision]
    if any(each is not None and not each.strip() for each in given):
        # Most likely an unset shell variable, which must not mean "here" or "any".
        raise TerminalError("An argument was given an empty value.", ExitCode.USAGE)
    folder = Path(os.path.realpath(arguments.folder))
    if not os.path.isdir(folder):
        raise TerminalError(f"{arguments.folder} is not a folder.", ExitCode.USAGE)
    managements = [name.strip() for each in arguments.management for name in each.split(",")]
    client = DashboardClient.from_environment()
    if managements:
        _require_known(client, managements)
    changes = _waiting_changes(client)
    if not changes:
        say("No change awaits a commit.")
        return
    repository = _repository(folder, arguments)
    checkout = Checkout(folder, repository.top)
    locator = Locator(checkout, repository, managements)
    outcomes = Counter(_try(checkout, locator, each, dry_run=arguments.dry_run) for each in changes)
    totals = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    say(f"{totals}.{' This was a dry run, so no file was written.' * arguments.dry_run}")
    if outcomes["refused"]:
        sys.exit(ExitCode.INCOMPLETE if outcomes["made"] else ExitCode.FAILED)


def _require_known(client: DashboardClient, managements: list[str]) -> None:
    """A misspelt name must not pass for a quiet fleet."""
    known = [each.get("name", "") for each in client.get("managements").get("items", ())]
    if unknown := [each for each in managements if each not in known]:
        message = (
            f"There is no management cluster {unknown[0]}. The token sees: {', '.join(known) or 'none'}."
        )
        raise TerminalError(message, ExitCode.USAGE)


def _waiting_changes(client: DashboardClient) -> list[WaitingChange]:
    try:
        found = client.every("changes")
        changes = msgspec.convert(found["items"], list[WaitingChange])
    except MissingError:
        raise TerminalError(
            f"{client.address} has no list of changes. Check the address and its version."
        ) from None
    except msgspec.ValidationError as error:
        raise TerminalError(
            f"{client.address} lists a change that this version cannot read: {error}."
        ) from None
    for warning in found.get("scope_warnings", ()):
        say(f"Warning: {warning}")
    if found["count"] != len(changes):
        say("Warning: the list changed as it was read, so a change may be left for the next run.")
    return [replace(each, url=urljoin(client.address, each.url)) for each in changes]


def _repository(folder: Path, arguments: Namespace) -> Repository:
    found = find_repository(folder)
    if arguments.repository:
        found = found._replace(addresses=(address_of(arguments.repository), *found.addresses))
    if arguments.revision:
        revisions = tuple(each.removeprefix("refs/heads/") for each in arguments.revision)
        found = found._replace(revisions=revisions, is_detached=False)
    return found


def _try(checkout: Checkout, locator: Locator, change: WaitingChange, *, dry_run: bool) -> str:
    if not change.due:
        say_not_made("Not due", change, change.hold)
        return "not due"
    try:
        files = apply_change(checkout, locator, change, dry_run=dry_run)
    except Elsewhere as reason:
        say_not_made("Skipped", change, str(reason))
        return "skipped"
    except Refusal as refusal:
        say_refused(checkout, change, refusal)
        return "refused"
    if not files:
        say_not_made("Already made", change)
        return "already made"
    print_made(checkout, change, files)
    return "made"
