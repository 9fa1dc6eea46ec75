import io
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from pools.campaigns.models import Campaign
from tests.support.pages import text_of
from tests.support.people import signed_in

FILE = "name: Fresh machines\nchange: {rollout: true}\nwaves:\n  - {selector: '', soak_seconds: 600}\n"


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "campaign.yaml").write_text(FILE)
    return path


def states():
    return [each.state for each in Campaign.objects.all()]


def test_a_preview_starts_nothing_and_gives_the_command_that_does(command, local, file, clock):
    preview = command("campaign", "-f", file)

    assert (preview.code, states()) == (0, ["planned"])
    assert "soaks for 10 minutes" in preview.out
    assert preview.out.index("/control ") < preview.out.index("local/default/machinedeployment/web")

    confirmation = [*shlex.split(preview.err.partition("run: capi-dashboard ")[2])[:-1], "CHG-1"]
    assert (command(*confirmation).code, states()) == (0, ["waiting"])
    assert command(*confirmation).code == 1
    assert re.search(r"Fresh machines +waiting +0/2", command("get", "campaigns").out)

    clock.events = [lambda: Campaign.objects.update(state="halted", cause="A step failed.")]
    halted = command("wait", "campaign", "Fresh machines")
    assert (halted.code, ": waiting" in halted.err, "A step failed." in halted.err) == (1, True, True)
    wall = text_of(signed_in("viewer").get("/wall/rollouts/content"))
    assert ("Halted Fresh machines" in wall, "A step failed." in wall) == (True, True)
    Campaign.objects.update(state="succeeded")
    assert command("wait", "campaign", Campaign.objects.get().pk).code == 0


def test_it_starts_only_with_its_name_a_reason_and_every_warning_accepted(command, local, shop, file):
    shop.machine_pool("spot", "AWSManagedMachinePool")
    local.load(shop.objects)
    file.write_text(FILE.replace("rollout: true", "versions: [v1.33.9]"))
    warnings = json.loads(command("campaign", "-f", file, "-o", "json").out)["to_acknowledge"]
    assert warnings
    name, reason, accepted = (
        ["--confirm", "Fresh machines"],
        ["--reason", "CHG-1"],
        ["--acknowledge", ",".join(warnings)],
    )

    attempts = [name + accepted, name + reason, reason + accepted, ["--confirm", "Other", *reason, *accepted]]
    assert [command("campaign", "-f", file, *flags).code for flags in attempts] == [2, 1, 0, 2]
    assert set(states()) == {"planned"}

    started = command("campaign", "-f", file, *name, *reason, *accepted, "-o", "json")
    assert (started.code, json.loads(started.out)["state"]) == (0, "waiting")


def test_a_blocked_campaign_fails_even_as_a_preview(command, local, file):
    file.write_text(FILE.replace("''", "team=nobody"))

    result = command("campaign", "-f", file)

    assert (result.code, "Blocked: " in result.out) == (1, True)


def test_json_utf16_standard_input_and_the_manuals_example_are_read(command, local, file, monkeypatch):
    def planned(source):
        return json.loads(command("campaign", "-f", source, "-o", "json").out)["name"]

    file.write_text(FILE.replace("\n", "\r\n"), encoding="utf-16")
    assert planned(file) == "Fresh machines"
    content = json.dumps({"name": "Piped", "change": {"rollout": True}, "waves": [{"selector": ""}]})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert planned("-") == "Piped"
    manual = (Path(__file__).parents[3] / "docs/terminal.md").read_text()
    file.write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert planned(file) == "December patch"


def test_a_bad_file_is_refused_with_the_cause(command, local, file):
    for text, cause in {
        "": "must hold one campaign",
        f"{FILE}---\n{FILE}": "must hold one campaign",
        "name: [": "not valid YAML or JSON",
        FILE.replace("soak_seconds", "soak"): "soak",
        FILE.replace("rollout: true", "versions: [1.30]"): "versions",
        FILE + "clusters: []\n": "clusters: the list is empty",
        FILE + "clusters:\n": "clusters",
        FILE + "2026-01-01: x\n": "Put it in quotes",
    }.items():
        file.write_text(text)
        result = command("campaign", "-f", file)
        assert (result.code, cause in result.err) == (2, True), result.err
    assert states() == []
