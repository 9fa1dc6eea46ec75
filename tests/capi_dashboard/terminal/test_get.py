import json
import os
import re
import sys
from functools import partial
from unittest import mock

import pytest

from capi_dashboard.terminal import client
from capi_dashboard.terminal.text import print_table
from pools.access.tokens import create_token
from tests.support.objects import put, set_condition
from tests.support.waiting import wait_for
from topology.records import Unseen

LISTS = ["clusters", "classes", "pools", "machines", "problems", "rollouts", "campaigns"]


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


def test_pools_and_machines_are_narrowed_and_shown_by_image_and_type(command, local, shop):
    template = shop.infra(shop.find("MachineDeployment", "web"))
    put(template, "spec.template.spec", {"customImage": "node:v2", "instanceType": "large"})
    local.put(template)

    for flag, value in (("--image", "node:v2"), ("--instance-type", "large")):
        header, row = map(str.split, command("get", "pools", flag, value, "-o", "wide").out.splitlines())
        assert header[-3:] == ["TYPE", "IMAGE", "REASON"] and {"web", "large", "node:v2"} <= set(row)
    assert "No machines with these filters" in command("get", "machines", "--age", "100y").err
    wrong = [("pools", "--image", " "), ("clusters", "--image", "node:v2"), ("machines", "--age", "old")]
    assert [command("get", *words).code for words in wrong] == [2, 2, 2]


def test_old_data_comes_with_a_warning(command, local):
    local.fail()

    result = command("get", "pools")

    assert result.out.splitlines()[1].split()[4:6] == ["unknown", "3/3?"]
    assert "the data of local is out of date" in result.err


def codes(command, *words, kinds=LISTS):
    return {command("get", kind, "-o", output, *words).code for kind in kinds for output in ("table", "json")}


def test_old_data_fails_a_gate_unless_that_is_allowed(command, local):
    assert codes(command) == {0}
    assert command("get", "problems").err == "No problems.\n"
    local.fail()

    assert (codes(command), codes(command, "--allow-incomplete")) == ({5}, {0})
    assert json.loads(command("get", "pools", "-o", "json").out)["count"] == 2


def test_so_does_a_kind_that_cannot_be_read(command, local):
    kind = ("cluster.x-k8s.io", "MachinePool")
    local.put(Unseen(meta=Unseen.meta_for(*kind), group=kind[0], unseen_kind=kind[1], reason="forbidden"))

    assert codes(command, kinds=LISTS[:-1]) == {5}
    assert "No rollouts can be seen." in command("get", "rollouts").err


@pytest.mark.parametrize("scope", ["local/defualt", "lokal"])
def test_so_does_a_scope_that_matches_nothing(command, local, monkeypatch, scope):
    monkeypatch.setenv("CAPI_DASHBOARD_TOKEN", create_token("misspelt", "viewer", scope))
    warning = f"The scope {scope} matches nothing"

    assert codes(command) == {5}
    assert warning in command("get", "problems").err and "No problems." not in command("get", "problems").err
    for kind in ("pool", "rollout"):
        result = command("wait", kind, "web", "--timeout", "0")
        assert (result.code, warning in result.err) == (4, True)


def test_so_does_a_selector_that_matches_nothing(command, local, shop):
    pool = shop.find("MachineDeployment", "web")
    pool["metadata"]["labels"]["team"] = "shop"
    local.put(pool)

    assert [command("get", "problems", "-l", f"team={each}").code for each in ("shop", "shpo")] == [0, 5]
    assert command("get", "pools", "-l", "team=shpo").code == 0


def test_a_database_outage_spoils_only_the_lists_that_are_recorded(command, proxy, monkeypatch):
    outage = {"since": "2026-01-01T00:00:00Z", "message": "The disk is full."}
    server = proxy(200, json.dumps({"items": [], "count": 0, "database_outage": outage}).encode())
    monkeypatch.setenv("CAPI_DASHBOARD_URL", server.url)
    monkeypatch.setenv("CAPI_DASHBOARD_TOKEN", "capid_any")

    assert (codes(command, kinds=LISTS[:4]), codes(command, kinds=LISTS[4:])) == ({0}, {5})
    assert "The disk is full." in command("get", "pools").err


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
