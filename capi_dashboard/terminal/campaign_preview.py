"""A campaign's plan, as text."""

from capi_dashboard.terminal.client import Json
from capi_dashboard.terminal.text import plain, print_table
from pools.status.wording import counted, duration


def print_preview(plan: Json) -> None:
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
