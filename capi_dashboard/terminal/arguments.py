"""The arguments of the commands that call the API."""

import argparse
import re
from uuid import UUID

TERMINAL_COMMANDS = ("get", "wait", "campaign", "apply-changes", "mcp")
_LISTS = ("clusters", "classes", "pools", "machines", "problems", "rollouts", "campaigns", "schedules")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_CONNECTION = "It calls the dashboard at CAPI_DASHBOARD_URL with CAPI_DASHBOARD_TOKEN."
_EXIT_CODES = (
    "Exit codes: 0 success; 1 {failed}; 2 a wrong argument; 3 timed out; "
    "4 the dashboard is away, refuses, or has no such thing."
)


def add_terminal_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    def command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        parser = commands.add_parser(
            name, help=summary, description=f"{summary} {_CONNECTION}", epilog=epilog, allow_abbrev=False
        )
        parser.set_defaults(module=name.replace("-", "_"))
        return parser

    get = command(
        "get",
        "List clusters, classes, pools, machines, problems, rollouts, campaigns or schedules.",
        "Exit codes: 0 success; 2 a wrong argument; 4 the dashboard is away or refuses; "
        "5 the list may be out of date or incomplete.",
    )
    get.add_argument("kind", choices=_LISTS, type=_plural)
    get.add_argument(
        "-l", "--selector", action="append", default=[], help="A label selector. May be repeated."
    )
    get.add_argument("--image", help="Only the pools or machines with this image.")
    get.add_argument("--instance-type", help="Only the pools or machines of this instance type.")
    get.add_argument("--age", help="Only the machines older than this, such as 45d or 12h.")
    get.add_argument(
        "--allow-incomplete", action="store_true", help="Exit with 0 even if the list is stale or incomplete."
    )
    _add_output(get, "wide")

    wait = command(
        "wait",
        "Wait until a pool or cluster is healthy, or a rollout or campaign has finished.",
        _EXIT_CODES.format(failed="it ended without finishing or with targets skipped, or halted"),
    )
    wait.add_argument("kind", choices=("pool", "cluster", "rollout", "campaign"), type=_singular)
    wait.add_argument(
        "name", metavar="NAME", help="[[MANAGEMENT/]NAMESPACE/]NAME, or a rollout's or campaign's ID."
    )
    wait.add_argument("--version", help="A pool or cluster must also be on this version.")
    wait.add_argument(
        "--allow-skipped",
        action="store_true",
        help="A campaign may end with targets that lack the change, if some step succeeded.",
    )
    wait.add_argument(
        "--timeout", type=_duration, default="30m", help="Such as 90s or 1h30m; 0 looks once. Default: 30m."
    )

    campaign = command(
        "campaign",
        "Preview a campaign from a YAML or JSON file, and start it if told to.",
        _EXIT_CODES.format(failed="it is blocked, or a warning was not accepted").replace(
            " 3 timed out;", ""
        ),
    )
    source = campaign.add_mutually_exclusive_group(required=True)
    source.add_argument("-f", "--file", help="The file, or - for standard input.")
    source.add_argument("--plan", metavar="ID", type=UUID, help="An earlier preview, in place of a new one.")
    campaign.add_argument("--confirm", metavar="NAME", help="Start it. NAME is the campaign's name.")
    campaign.add_argument("--reason", default="", help="For the log. Needed with --confirm.")
    campaign.add_argument(
        "--acknowledge",
        metavar="CODE",
        action="append",
        default=[],
        help="Accept a warning. May be repeated.",
    )
    _add_output(campaign)

    apply = command(
        "apply-changes",
        "Make the changes that await a commit, and are due, in a checkout. It runs no Git command.",
        "Exit codes: 0 nothing was refused; 1 some were refused and none made; 2 a wrong argument; "
        "4 the dashboard is away or refuses; 5 some were made and some refused.",
    )
    apply.add_argument("folder", metavar="DIR", help="The repository's root, or a folder in it.")
    apply.add_argument("--dry-run", action="store_true", help="Print the diff, and write nothing.")
    apply.add_argument(
        "--management",
        metavar="NAME",
        action="append",
        default=[],
        help="The management cluster that this checkout is for. May be repeated.",
    )
    apply.add_argument("--repository", metavar="URL", help="Its address, if no Git remote has it.")
    apply.add_argument(
        "--revision",
        metavar="BRANCH",
        action="append",
        default=[],
        help="What it is for, if not the branch that it is on. May be repeated.",
    )

    command("mcp", "Let an assistant read the fleet and propose actions, by the Model Context Protocol.")


def _add_output(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument("-o", "--output", choices=("table", *more, "json"), default="table", type=str.lower)


def _singular(word: str) -> str:
    return word.lower().removesuffix("s")


def _plural(word: str) -> str:
    return "classes" if word.lower() == "class" else _singular(word) + "s"


def _duration(text: str) -> float:
    spelt = re.sub(r"^\d+$", r"\g<0>s", text.strip().lower())
    part = r"(\d{1,9}(?:\.\d+)?)([dhms])"
    if not re.fullmatch(f"(?:{part})+", spelt):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 30m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, spelt))
