import json
import os
import re
import sys
from functools import partial
from unittest import mock

import pytest

from capi_dashboard.terminal import client
from capi_dashboard.terminal.text import print_table
from tests.support.objects import put, set_condition
from tests.support.waiting import wait_for


def test_each_list_is_a_table(command, local, shop):
    pool, machine = (
        shop.find("MachineDeployment", "web"),
        shop.machines(shop.find("MachineDeployment", "web"))[0],
    )
    put(pool, "spec.template.spec.version", "v1.35.1")
    set_condition(machine, "NodeReady", "False")
    local.put(pool, machine)

    def table(kind):
        local.commit().flush()
        return command("get", kind).out

    for kind, cells in {
        "clusters": ["shop", "degraded", "5/6"],
        "pool": ["web", "degraded", "2/3"],
        "Machines": [machine["metadata"]["name"], "not-ready"],
        "problems": ["degraded", "default/web"],
        "rollouts": ["web", "0/3"],
    }.items():
        lines = wait_for(partial(table, kind)).splitlines()
        assert set(cells) <= set(lines[1].split()), lines


def test_json_holds_every_page_and_the_selector_narrows_it(command, local, monkeypatch):
    monkeypatch.setattr(client, "_PAGE", 4)

    whole = json.loads(command("get", "machines", "-o", "json").out)
    narrowed = json.loads(
        command("get", "machines", "-ojson", "-l", "cluster.x-k8s.io/control-plane-name=control").out
    )

    assert (whole["count"], len({each["name"] for each in whole["items"]}), whole["not_live"]) == (6, 6, [])
    assert len(narrowed["items"]) == 3
    assert [command("get", "pools", "-l", bad).code for bad in ("team in (", "")] == [2, 2]


def test_old_data_comes_with_a_warning(command, local):
    local.fail()

    result = command("get", "pools")

    assert result.out.splitlines()[1].split()[4:6] == ["unknown", "3/3?"]
    assert "the data of local is out of date" in result.err


def test_a_token_may_be_in_a_file_and_a_wrong_one_is_named(command, local, monkeypatch, tmp_path):
    (tmp_path / "token").write_text(f"Bearer {os.environ['CAPI_DASHBOARD_TOKEN']}\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("CAPI_DASHBOARD_TOKEN", "capid_wrong")
    refused = command("get", "pools")
    assert (refused.code, "Check CAPI_DASHBOARD_TOKEN" in refused.err) == (4, True)

    monkeypatch.delenv("CAPI_DASHBOARD_TOKEN")
    monkeypatch.setenv("CAPI_DASHBOARD_TOKEN_FILE", str(tmp_path / "token"))
    assert command("get", "pools").code == 0


def test_columns_line_up_and_text_is_never_an_escape_code(capsys):
    print_table(["NAME", "WHY"], [["東京", "a\r\nb"], ["\x1b[2J", "\x9b31m\u202e\x07"], ["web", None]])

    assert capsys.readouterr().out.splitlines() == [
        "NAME      WHY",
        "東京      a b",
        r"\x1b[2J   \x9b31m\u202e\x07",
        "web       -",
    ]


@pytest.mark.parametrize(
    ("terminal", "no_color", "coloured"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_colour_is_only_for_a_terminal_that_wants_it(capsys, monkeypatch, terminal, no_color, coloured):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")

    print_table(["HEALTH", "WHY"], [["failed", ""]])

    assert ("\x1b[31mfailed" in capsys.readouterr().out) == coloured


def test_a_problem_that_is_not_recorded_is_listed(command, local, shop):
    machine = shop.machines(shop.find("MachineDeployment", "web"))[0]
    set_condition(machine, "NodeReady", "False")
    with mock.patch("pools.web.api.problems.queries.open_problems", return_value=[]):
        local.put(machine)
        assert re.search(r"not recorded +degraded +default/web", command("get", "problems").out)
