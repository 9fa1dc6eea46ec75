import io
import json
import re
import shlex
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
from django.utils import timezone

from pools.campaigns.models import Campaign, CampaignStep
from tests.support.campaigning import objects_of
from tests.support.commands import run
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


def test_a_file_sets_values_that_yaml_reads_as_numbers(command, local, file):
    local.load(objects_of(a={"provider": "docker", "image": "1010"}))
    file.write_text(FILE.replace("rollout: true", "set: {image: {1010: 2020, 010: 2020}}"))
    preview = command("campaign", "-f", file).out
    assert "Change the image from 1010 to 2020, for 1 pool in 1 cluster." in preview
    assert "image 1010 -> 2020" in preview
    assert "Nothing that you can see has the image 010." in preview


def test_wait_fails_for_a_campaign_that_ended_without_its_whole_change(command, local, file, clock):
    preview = command("campaign", "-f", file)
    assert command(*shlex.split(preview.err.partition("run: capi-dashboard ")[2])[:-1], "CHG-1").code == 0
    wait = ("wait", "campaign", Campaign.objects.get().pk)
    Campaign.objects.update(state="succeeded", code="some-skipped")
    CampaignStep.objects.update(state="skipped", code="skipped-by-hand")
    assert [command(*wait).code, command(*wait, "--allow-skipped").code] == [1, 1]

    CampaignStep.objects.filter(number=1).update(state="succeeded", code="")
    CampaignStep.objects.filter(number=2).update(left_out=True, code="pinned-image")
    strict = command(*wait)
    assert "ended incomplete. Steps: 1 succeeded. Targets left out: 1." in strict.err
    assert [strict.code, command(*wait, "--allow-skipped").code] == [1, 0]
    assert "ended incomplete" in command("get", "campaigns").out
    assert command("wait", "pool", "web", "--allow-skipped").code == 2


def test_it_starts_only_with_its_name_a_reason_and_every_warning_accepted(command, local, shop, file):
    shop.machine_pool("spot", "AzureManagedMachinePool")
    local.load(shop.objects)
    file.write_text(FILE.replace("rollout: true", "versions: [v1.34.2]"))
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
        FILE + "clusters: []\n": "clusters: the list is empty",
        FILE + "clusters:\n": "clusters",
        FILE.replace("rollout: true", "versions: [1.30]"): "must be a full Kubernetes version",
        FILE + "2026-01-01: x\n": "2026-01-01",
        FILE + "name: Again\n": "the key name twice",
        **{
            FILE.replace("600", number): "`waves[0].soak_seconds` must be a number in plain decimals"
            for number in ("1:30", "0x10", "1_000", "10m", ".inf", "no")
        },
    }.items():
        file.write_text(text)
        result = command("campaign", "-f", file)
        assert (result.code, cause in result.err) == (2, True), result.err
    assert states() == []


def test_a_file_can_start_later_and_repeat(command, local, file):
    day = f"{timezone.now() + timedelta(days=3):%Y-%m-%d}"
    repeat = "repeat: {schedule: 0 2 * * mon, time_zone: UTC, max_machines: 010}\n"
    file.write_text(f"{FILE}{repeat}not_before: {day} 22:00:00\n")
    zoneless = command("campaign", "-f", file)
    assert (zoneless.code, "has no time zone" in zoneless.err) == (2, True)

    file.write_text(f"{FILE}{repeat}not_before: {day}T22:00:00+01:00\n")
    preview = command("campaign", "-f", file)
    assert f"No step starts before {day}T21:00:00Z" in preview.out
    assert "at most 10 machines" in preview.out
    confirmed = command(*shlex.split(preview.err.partition("run: capi-dashboard ")[2])[:-1], "CHG-1")
    assert "get schedules" in confirmed.err
    assert re.search(r"Fresh machines +active .*T02:00:00Z +waiting", command("get", "schedules").out)


def test_a_file_means_what_it_says(command, local, file):
    file.write_text(
        "name: 2026-01-01\nchange: {rollout: yes, older_than_days: 1.50}\n"
        "waves:\n- {name: no, selector: '', concurrency: 010, soak_seconds: 090, approval: on}\n"
    )
    command("campaign", "-f", file)

    intent = Campaign.objects.get().intent
    (wave,) = intent.waves
    assert (intent.name, intent.change.rollout, intent.change.older_than_days) == ("2026-01-01", True, 1.5)
    assert (wave.name, wave.concurrency, wave.soak_seconds, wave.approval) == ("no", 10, 90, True)


def test_the_command_needs_no_settings_of_a_server(file):
    result = run("campaign", "-f", file, READONLY="true")
    assert (result.returncode, "Set CAPI_DASHBOARD_URL" in result.stderr) == (2, True), result.stderr


def longest(count):
    return [f"{'m' * 63}/{'n' * 63}/{number:x>253}" for number in range(count)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_takes_a_thousand_of_the_longest_names_and_no_more(command, local, file, encoding):
    def planned(machines, clusters):
        campaign = {"name": "Long", "change": {"replace": longest(machines)}, "clusters": longest(clusters)}
        file.write_text(json.dumps(campaign, indent=4), encoding=encoding)
        return command("campaign", "-f", file)

    for too_many in (planned(1001, 1), planned(1, 1001)):
        assert (too_many.code, "1000" in too_many.err, states()) == (2, True, [])
    planned(1000, 1000)
    intent = Campaign.objects.get().intent
    assert (len(intent.change.replace), len(intent.clusters)) == (1000, 1000)


def test_so_do_the_form_and_a_pasted_list(local):
    client = signed_in("operator")

    def post(path, **fields):
        return client.post(path, urlencode(fields), content_type="application/x-www-form-urlencoded")

    ids = "\r\n".join(
        f"azure:///subscriptions{'/resourceGroups' * 15}/{number:x>253}" for number in range(1000)
    )
    form = {"name": "Long", "kind": "replace", "wave": "1", "wave1-soak_unit": "minutes"}
    assert (
        post("/campaigns/new", **form, machines=ids, clusters="\r\n".join(longest(1000))).status_code == 302
    )
    assert len(Campaign.objects.get().intent.change.replace) == 1000
    assert post("/lookup", text=ids).status_code == 200
    found = client.post("/api/v1/lookup", {"text": ids}, content_type="application/json").json()
    assert len(found["not_found"]) == 1000
    for path in ("/campaigns/new", "/lookup", "/api/v1/lookup", "/api/v1/campaigns"):
        assert post(path, text="x" * 2 * 1024 * 1024).status_code == 413


def test_a_browsers_old_name_for_a_time_zone_needs_no_data_from_the_system():
    code = "import zoneinfo; print('Asia/Calcutta' in zoneinfo.available_timezones())"
    assert subprocess.check_output([sys.executable, "-c", code], env={"PYTHONTZPATH": ""}) == b"True\n"


def test_an_early_answer_accepts_nothing_that_the_checks_found_meanwhile(command, local, file):
    preview = command("campaign", "-f", file, "--acknowledge", "not-checked")
    late = {"code": "budget-blocks-drain", "level": "warn", "message": "A budget blocks it."}
    CampaignStep.objects.update(checked=True, encoded_guards=[late], late_codes=[late["code"]])
    Campaign.objects.update(checked_at=timezone.now())
    assert command(*shlex.split(preview.err.partition("run: capi-dashboard ")[2])[:-1], "CHG-1").code == 0
    assert [step.accepted for step in CampaignStep.objects.all()] == [[], []]
