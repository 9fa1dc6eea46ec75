import json
import os
import subprocess
import sys

import pytest

from capi_dashboard.doctor import notifications
from pools.notifications.routes import load_routes
from tests.support.receiver import routes_file
from topology.documents import DocumentError

URL = "http://127.0.0.1:1/planted-token"
GOOD = {"name": "ml", "slack": URL}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"slack": URL}, "needs a `name`"),
        (GOOD | {"name": URL}, "needs a `name`"),
        (GOOD | {"name": "slack"}, "kept for the webhook settings"),
        (GOOD | {"name": "first"}, "also called first"),
        ({"name": "ml"}, "exactly one of"),
        (GOOD | {"json": URL}, "exactly one of"),
        (GOOD | {"slack": "127.0.0.1/planted-token"}, "must start with https://"),
        (GOOD | {"slack": "http://127.0.0.1:planted-token/"}, "valid host and port"),
        ({"name": "ml", "apprise": "nothing://planted-token"}, "Apprise can use"),
        (GOOD | {"namespace": "ml"}, "Did you mean `namespaces`?"),
        (GOOD | {URL: None}, "one of its keys is not known"),
        (GOOD | {"namespaces": []}, "`namespaces` is empty"),
        (GOOD | {"selector": None}, "`selector` is empty"),
        (GOOD | {"namespaces": ["team-*"]}, "no patterns"),
        (GOOD | {"managements": [False]}, "in quotes"),
        (GOOD | {"selector": "team in ml"}, "between '(' and ')'"),
        (GOOD | {"selector": URL}, "holds a URL"),
        (GOOD | {"level": "critical"}, "failed, degraded, unknown, notice"),
        (GOOD | {"events": ["problem.open"]}, "must be among problem.opened"),
        (URL, "must be a mapping"),
    ],
)
def test_a_fault_is_named_and_no_url_is_quoted(tmp_path, caplog, entry, cause):
    with pytest.raises(DocumentError) as error:
        load_routes(routes_file(tmp_path, GOOD | {"name": "first"}, entry))

    assert "route 2: " in str(error.value) and cause in str(error.value)
    assert "planted-token" not in str(error.value) + caplog.text


def test_a_file_reads_the_same_however_it_was_typed_or_saved(tmp_path):
    clean = GOOD | {"namespaces": ["a", "b"], "level": "failed", "events": ["problem"]}
    typed = {
        "name": "ml",
        "slack": f" {URL}\n",
        "namespaces": "a, b",
        "level": "Failed",
        "events": "Problems",
    }
    saved = tmp_path / "routes.json"
    saved.write_text(json.dumps({"routes": [typed]}), "utf-16")

    assert load_routes(saved) == load_routes(routes_file(tmp_path, clean))
    assert "planted-token" not in repr(load_routes(saved))


def test_doctor_sends_a_test_to_one_route_or_all_and_says_which_failed(hooks, route):
    route("one", namespaces=["ml"], events=["problem"])
    route("two", slack=f"{hooks.url}/planted-token")

    assert [each.level for each in notifications.send_tests("one")] == ["ok"]
    assert [each["event"] for each in hooks.at("/one")] == ["test"] and len(hooks.received) == 1
    hooks.answers = [(200, {}), (404, {})]
    good, bad = notifications.send_tests("")
    assert (good.level, bad.level) == ("ok", "fail")
    assert bad.message == "The test did not reach two. The receiver answered 404."
    assert [each.fix for each in notifications.send_tests("three")] == ["Choose from: one, two."]


@pytest.mark.slow
def test_the_commands_check_the_file_and_doctor_takes_the_flag(hooks, tmp_path):
    cluster = {"name": "local", "cluster": {"server": hooks.url}}
    context = {"name": "local", "context": {"cluster": "local", "user": "me"}}
    config = {"clusters": [cluster], "contexts": [context], "users": [{"name": "me", "user": {}}]}
    (tmp_path / "config").write_text(json.dumps(config | {"current-context": "local"}))

    def run(entry, *words):
        path = routes_file(tmp_path, entry)
        flags = ["--kubeconfig", tmp_path / "config", "--data-dir", tmp_path / "data"]
        environment = {"PATH": os.environ["PATH"], "CAPI_DASHBOARD_NOTIFICATION_ROUTES": str(path)}
        command = [sys.executable, "-m", "capi_dashboard", *words, *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        return done.stdout + done.stderr

    assert "route 1: `level` must be one of" in run(GOOD | {"level": "high"}, "serve", "--port", "0")
    said = run({"name": "ml", "json": f"{hooks.url}/ml", "managements": "prod"}, "doctor", "--send-test")
    assert "The route ml took a test message." in said and len(hooks.at("/ml")) == 1
    assert "The route ml names a management cluster that is not shown here." in said
