"""What the command prints, and how it ends. tests/capi_dashboard/checkout has the edits themselves."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checkouts import POOL, REPOSITORY, TEMPLATE, contents, new_image, scale, write


@pytest.fixture
def listing(proxy, monkeypatch, tmp_path):
    write(tmp_path, {"prod/web.yaml": f"{TEMPLATE}---\n{POOL}"})

    def serve(*changes):
        items = [each | {"id": str(index), "url": f"/actions/{index}"} for index, each in enumerate(changes)]
        server = proxy(200, json.dumps({"items": items, "count": len(items)}).encode())
        monkeypatch.setenv("CAPI_DASHBOARD_URL", server.url)
        monkeypatch.setenv("CAPI_DASHBOARD_TOKEN", "capid_token")
        return server

    return serve


def test_it_prints_a_pull_request_s_description_and_starts_no_program(
    listing, command, tmp_path, monkeypatch
):
    server = listing(scale())
    monkeypatch.setattr(subprocess, "Popen", None)

    first, second = command("apply-changes", tmp_path), command("apply-changes", tmp_path)

    assert (first.code, first.err) == (0, "1 made.\n")
    assert first.out.splitlines() == [
        "Change: Change web (local/shop)",
        "Reason: CHG-1042",
        "Author: ada",
        f"Link: {server.url}/actions/0",
        "",
        "--- a/prod/web.yaml",
        "+++ b/prod/web.yaml",
        "@@ -17,7 +17,7 @@",
        "   name: web",
        "   namespace: shop",
        " spec:",
        "-  replicas: 3  # enough for Fridays",
        "+  replicas: 5  # enough for Fridays",
        "   template:",
        "     spec:",
        "       version: v1.33.1",
        "",
    ]
    assert (second.code, second.out) == (0, "")
    assert second.err.endswith("1 already made.\n")


def test_a_dry_run_prints_the_same_and_writes_nothing(listing, command, tmp_path):
    listing(scale(), new_image())
    before = contents(tmp_path)
    dry = command("apply-changes", tmp_path, "--dry-run")
    assert contents(tmp_path) == before
    assert dry.out == command("apply-changes", tmp_path).out
    assert "2 made. This was a dry run" in dry.err


def test_a_refusal_leaves_nothing_behind_and_does_not_stop_the_others(listing, command, tmp_path):
    half = new_image()
    half["edits"][1]["changes"][0]["before"] = "web-0"
    listing(half, scale())

    first, second = command("apply-changes", tmp_path), command("apply-changes", tmp_path)

    assert (first.code, second.code) == (5, 1)
    assert "Refused (other-value): Change web (local/shop)." in first.err
    assert "See prod/web.yaml\nTo make it by hand, or to cancel it, open http" in first.err
    assert (tmp_path / "prod/web.yaml").read_text() == f"{TEMPLATE}---\n{POOL}".replace("s: 3", "s: 5")


def test_changes_that_are_held_or_belong_elsewhere_are_no_failure(listing, command, tmp_path):
    listing(
        scale(due=False, hold="The campaign is paused."), scale(repository="git@git.example.com:acme/lab")
    )
    result = command("apply-changes", tmp_path)
    assert (result.code, result.out) == (0, "")
    assert "Not due: Change web (local/shop). The campaign is paused." in result.err
    assert "It belongs in git.example.com/acme/lab" in result.err


def test_flags_say_what_git_s_files_cannot(listing, command, tmp_path):
    write(tmp_path, {".git/HEAD": "ref: refs/heads/bump\n"}, remote="git@mirror:fleet")
    listing(scale())
    assert "give --repository" in command("apply-changes", tmp_path).err
    assert "give --revision main" in command("apply-changes", tmp_path, "--repository", REPOSITORY).err
    assert command("apply-changes", tmp_path, "--repository", REPOSITORY, "--revision", "main").out


FAKE_GH = """#!/bin/sh
echo "$2" >> "$HOME/calls"
case $2 in
  list) cat "$HOME/open" 2> /dev/null || true ;;
  create) test ! -e "$HOME/open" && echo 7 > "$HOME/open" ;;
  close) rm "$HOME/open" ;;
esac
"""


def test_the_manual_s_job_keeps_one_pull_request_in_step(listing, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/git.md").read_text()
    script = re.search(r"(?s)```sh\n(.*?)```", manual)[1].replace("/tmp/", f"{tmp_path}/")
    script = script.replace(" --revision", f" --repository {REPOSITORY} --revision")
    write(tmp_path, {"bin/gh": FAKE_GH})
    (tmp_path / "bin/gh").chmod(0o755)

    def shell(text):
        path = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        env = os.environ | {"HOME": str(tmp_path), "PATH": path, "GIT_CONFIG_GLOBAL": os.devnull}
        command = ["bash", "-o", "pipefail", "-c", text]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    def job(*changes):
        """Its exit code, its last call of gh, and the branch's commit."""
        listing(*changes)
        clone = "rm -rf job; git clone -q --depth 1 file://$PWD/prod job; cd job; git switch -q --detach"
        ended = shell(f"{clone}\n{script}")
        commit = shell("git -C prod rev-parse fleet-changes").stdout
        return ended.returncode, (tmp_path / "calls").read_text().split()[-1], commit

    shell("cd prod; git init -b main; git add .; git -c user.name=a -c user.email=a@example.com commit -m a")
    due = scale(path=".")
    code, call, commit = job(due)
    assert (code, call) == (0, "create")
    assert "replicas: 5" in shell("git -C prod show fleet-changes:web.yaml").stdout
    assert job(due, scale(4, 9, path=".")) == (5, "edit", commit)
    assert job(due | {"due": False}) == (0, "close", commit)


def test_the_dashboard_s_text_stays_text(listing, command, tmp_path):
    listing(scale(reason="\x1b[2J\n::error::x\n--- a/b"), scale(due=False, title="::stop\x07"))
    result = command("apply-changes", tmp_path)
    assert "Reason: \\x1b[2J ::error::x --- a/b\n" in result.out
    assert "Not due: ::stop\\x07" in result.err


def test_a_name_that_is_a_path_is_never_used(listing, command, tmp_path):
    listing(new_image(copy="../../web"))
    result = command("apply-changes", tmp_path)
    assert result.code == 4
    assert "cannot read" in result.err


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ([".", "--management", "local"], 0, "No change awaits a commit."),
        ([".", "--management", "lokal"], 2, "no management cluster lokal. The token sees: local."),
        ([".", "--management", ""], 2, "empty value"),
        ([""], 2, "empty value"),
        (["missing"], 2, "missing is not a folder"),
    ],
)
def test_arguments_against_the_real_api(local, command, tmp_path, monkeypatch, words, code, message):
    monkeypatch.chdir(tmp_path)
    result = command("apply-changes", *words)
    assert result.code == code
    assert message in result.err
