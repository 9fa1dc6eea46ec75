import shlex
import sys
from argparse import Namespace
from pathlib import Path

from capi_dashboard.terminal.client import DashboardClient, Json, OutageError
from capi_dashboard.terminal.exits import ExitCode, TerminalError, exit_codes
from capi_dashboard.terminal.text import plain, print_json, print_table, say
from pools.status.wording import counted, duration
from topology.documents import DocumentError, parse_documents, read_documents

# Room for 1,000 machines and 1,000 clusters with the longest names, in UTF-16 too.
_LIMIT = 4_000_000


@exit_codes()
def run(arguments: Namespace) -> None:
    confirming, as_json = arguments.confirm is not None, arguments.output == "json"
    if confirming and not arguments.reason.strip():
        raise TerminalError("--confirm needs a --reason, for the log.", ExitCode.USAGE)
    client = DashboardClient.from_environment()
    if arguments.plan:
        plan = client.get(f"campaigns/{arguments.plan}")
    else:
        plan = client.post("campaigns", _read(arguments.file))
    if plan["state"] != "planned":
        raise TerminalError(f"{plan['name']} is {plan['state']}: a plan runs only once.", ExitCode.FAILED)
    if not as_json:
        _print_preview(plan)
    try:
        if not plan["allowed"]:
            raise TerminalError("The campaign is blocked. Nothing was started.", ExitCode.FAILED)
        if confirming:
            plan = _confirm(client, plan, arguments)
            say(f"Started {plan['name']}. Follow it with: capi-dashboard wait campaign {plan['id']}")
        else:
            say(f"Nothing was started. To start this plan, add a reason and run: {_confirmation(plan)}")
    finally:
        if as_json:
            print_json(plan)


def _read(file: str) -> Json:
    origin = "Standard input" if file == "-" else f"The campaign file {file}"
    try:
        if file != "-":
            documents = read_documents(Path(file).expanduser(), origin, _LIMIT)
        elif len(content := sys.stdin.buffer.read(_LIMIT + 1)) <= _LIMIT:
            documents = parse_documents(content, origin)
        else:
            raise DocumentError(f"{origin} is over the limit of {_LIMIT // 1_000_000} MB.")
    except DocumentError as error:
        raise TerminalError(str(error), ExitCode.USAGE) from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise TerminalError(f"{origin} must hold one campaign, with name, change and waves.", ExitCode.USAGE)
    return documents[0]


def _confirm(client: DashboardClient, plan: Json, arguments: Namespace) -> Json:
    accepted = [code.strip() for each in arguments.acknowledge for code in each.split(",") if code.strip()]
    if missing := [code for code in plan["to_acknowledge"] if code not in accepted]:
        message = f"Nothing was started. To accept its warnings, add --acknowledge {','.join(missing)}"
        raise TerminalError(message, ExitCode.FAILED)
    body = {"confirm": arguments.confirm, "reason": arguments.reason, "acknowledge": accepted}
    try:
        return client.post(f"campaigns/{plan['id']}/confirm", body)
    except OutageError as error:
        advice = f"It may have started. `capi-dashboard get campaigns` lists {plan['id']} if it has."
        raise TerminalError(f"{error} {advice}") from None


def _confirmation(plan: Json) -> str:
    words = ["capi-dashboard", "campaign", "--plan", plan["id"], f"--confirm={plan['confirm']}"]
    if plan["to_acknowledge"]:
        words += ["--acknowledge", ",".join(plan["to_acknowledge"])]
    return shlex.join([*words, "--reason", ""])


def _print_preview(plan: Json) -> None:
    print(plain(f"{plan['name']}: {plan['sentence']}"))
    totals = f"{counted(plan['total'], 'step')}, replacing {counted(plan['machines'], 'machine')}"
    seconds = plan["estimated_seconds"]
    print(f"{totals}, in about {duration(seconds)}." if seconds else f"{totals}.")
    for wave in plan["waves"]:
        _heading(_wave(wave))
        if steps := [step for step in plan["steps"] if step["wave"] == wave["number"]]:
            rows = ([step["number"], _target(step), step["machine_count"], _change(step)] for step in steps)
            print_table(["STEP", "TARGET", "MACHINES", "CHANGE"], rows, cut=False)
        else:
            print("No steps.")
    if plan["skipped"]:
        _heading("Skipped")
        rows = ([_target(step), step["message"]] for step in plan["skipped"])
        print_table(["TARGET", "WHY"], rows, cut=False)
    for guard in plan["guards"]:
        steps_named = f", on step {', '.join(map(str, guard['steps']))}" if guard["steps"] else ""
        _heading(f"{'Blocked' if guard['level'] == 'block' else 'Warning'}: {guard['code']}{steps_named}")
        unshown = guard["count"] - len(guard["messages"])
        for line in filter(None, [*guard["messages"], unshown and f"And {unshown} more.", guard["instead"]]):
            print(f"  {plain(line)}")
    print()


def _heading(text: str) -> None:
    print(f"\n{plain(text)}")


def _wave(wave: Json) -> str:
    window = wave["window"]
    parts = [
        wave["selector"] or "everything else",
        f"{wave['concurrency']} at a time",
        wave["canary"] and f"{counted(wave['canary'], 'canary cluster')} first",
        wave["soak_seconds"] and f"soaks for {duration(wave['soak_seconds'])}",
        wave["approval"] and "needs approval",
        window and f"starts from {window['opens']} until {window['closes']} ({window['time_zone']})",
    ]
    title = f"Wave {wave['number']} {wave['name']}".strip()
    return f"{title}: {'; '.join(filter(None, parts))}"


def _target(step: Json) -> str:
    return "/".join(step[field] for field in ("management", "namespace", "kind", "name") if step[field])


def _change(step: Json) -> str:
    before = step["before"]
    changes = [
        f"{name} {before[name]} -> {value}" if before.get(name) else f"{name} {value}"
        for name, value in step["params"].items()
    ]
    named = step["machines"] if step["action"] == "replace" else []
    notes = ["canary"] * step["canary"] + ["by a commit to Git"] * bool(step["gitops"])
    return f"{step['action']} {', '.join([*changes, *named])}" + "".join(f" ({note})" for note in notes)
