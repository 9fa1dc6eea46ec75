import re
from collections import Counter
from itertools import groupby
from pathlib import Path

from pools.actions.planning.actions import ACTIONS
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.table import TABLE

PAGE = (Path(__file__).parents[4] / "docs" / "actions.md").read_text()


def rows(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^\| `([a-z-]+)` \|(.*)$", section, re.MULTILINE)


def test_the_manual_lists_exactly_the_guard_codes_that_exist():
    # A code with several situations has a row for each, one after another.
    listed = (code for code, _ in groupby(code for code, _ in rows("Guards")))
    assert Counter(listed) == Counter(list(Code))


def test_the_manual_has_a_row_for_each_shared_guard_with_its_levels():
    section = PAGE.partition("\n### Shared guards\n")[2].partition("\n### ")[0]
    _heading, _rule, *lines = (line for line in section.splitlines() if line.startswith("|"))
    documented = [tuple(cell.strip() or "-" for cell in line.split("|")[3:-2]) for line in lines]
    assert Counter(documented) == Counter(tuple(levels.split()) for levels in TABLE.values())


def test_the_manual_lists_every_action_with_its_parameters():
    documented = dict(rows("The actions"))
    assert set(documented) == {action.name for action in ACTIONS}
    for action in ACTIONS:
        assert all(f"`{param.name}`" in documented[action.name] for param in action.params)
