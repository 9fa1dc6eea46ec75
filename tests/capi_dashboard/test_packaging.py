import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest

from capi_dashboard.local.process import Process, free_port
from capi_dashboard.local.redis import private_redis
from tests.support.commands import Caller, output, started
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ")
# In a mount namespace of its own, everything but the two folders becomes read-only. Then it becomes the user.
CONFINE = """
set -e
user=$1 data=$2 tmp=$3; shift 3
for folder in "$data" "$tmp"; do mount --bind "$folder" "$folder"; done
for folder in / "$data/.."; do mount -o remount,bind,ro "$(findmnt -n -o TARGET -T "$folder" | tail -1)"; done
exec unshare --map-user="${user%:*}" --map-group="${user#*:}" "$@"
"""

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def call(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command, installed by the Dockerfile's steps from the files that its build may see."""
    folder = tmp_path_factory.mktemp("image")
    source, environment = folder / "source", folder / "venv"
    source.mkdir()
    for name in re.findall(r"^!(.*)", (ROOT / "deploy/Dockerfile.dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, source)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in ("init", "add .", "commit --message=test --no-verify"):
        call("git", *identity, *command.split(), cwd=source)
    steps = [step for run in instructions("RUN") if "/opt/venv" in run for step in run.split("&&")]
    create, dependencies, product = (
        [word.replace("/opt/venv", str(environment)) for word in shlex.split(step)] for step in steps
    )
    call(sys.executable, *create[1:])
    # Dependencies come from our environment. Its .pth files, which may lead to the checkout, are not read.
    (next(environment.glob("lib/*/site-packages")) / "dependencies.pth").write_text(
        sysconfig.get_path("purelib")
    )
    call(*dependencies, "--no-index", cwd=source)
    # The same folder as a git URL, so that this one installation covers the README's way too.
    product[product.index(".")] = f"git+file://{source}"
    call(*product, "--no-build-isolation", "--no-index", "--ignore-installed")
    shutil.rmtree(source)
    return [environment / "bin/capi-dashboard"]


def test_it_serves_pages_and_static_files_outside_the_checkout(installed, api_server, namespace, tmp_path):
    log = tmp_path / "log"
    settings = {"DATA_DIR": tmp_path / "data", "KUBECONFIG": api_server.kubeconfig, "NAMESPACES": namespace}
    with started("serve", "--port", "0", program=installed, log=log, **settings) as serve:
        serve.wait_until(lambda: "Sign in:" in log.read_text())
        token = output("token", "script", "--role", "viewer", program=installed, cwd=tmp_path, **settings)
        url = re.search(r"Dashboard: +(\S+)", log.read_text())[1]
        caller = Caller(url, {"Authorization": f"Bearer {token.strip()}"})
        wait_for(lambda: caller.states() == {"local": "live"})
        assets = re.findall(r'"(/static/[^"]+)"', caller.request("/").data.decode())
        assert any("htmx" in path for path in assets) and any("/css/" in path for path in assets)
        (plotly,) = (tmp_path / "data").glob("static/plotly/*.js")
        for path in [*assets, f"/static/plotly/{plotly.name}"]:
            response = Caller(url).request(path, **{"Accept-Encoding": "gzip"})
            assert response.status == 200
            assert "immutable" in response.headers["Cache-Control"]
        assert response.headers["Content-Encoding"] == "gzip"
        assert b"plotly.js" in response.data[:100]


def test_the_images_command_runs_as_its_user_on_a_read_only_root(installed, api_server, namespace, tmp_path):
    data, scratch = tmp_path / "data", tmp_path / "tmp"
    data.mkdir()
    scratch.mkdir()
    confined = ["unshare", "-rm", "sh", "-c", CONFINE, "sh", *instructions("USER"), data, scratch]
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("user namespaces are not available")
    proof = subprocess.run(
        [*confined, "sh", "-c", f"id -u; touch {tmp_path}/no"], capture_output=True, text=True
    )
    assert (proof.stdout, "Read-only" in proof.stderr) == ("10001\n", True), proof.stderr

    (variables,), (entrypoint,), (command,) = map(instructions, ("ENV", "ENTRYPOINT", "CMD"))
    image = dict(pair.split("=", 1) for pair in variables.split())
    image["PATH"] = (
        image["PATH"].replace("/opt/venv/bin", str(installed[0].parent)).replace("$PATH", os.defpath)
    )
    port, program = free_port(), [*confined, *json.loads(entrypoint)]
    with private_redis() as redis, ExitStack() as running:
        settings = {"DATA_DIR": data, "HOST": "127.0.0.1", "PORT": port, "REDIS_URL": redis.url()}
        settings |= {"KUBECONFIG": api_server.kubeconfig, "NAMESPACES": namespace}
        env = image | {"HOME": str(data), "TMPDIR": str(scratch)}
        env |= {f"CAPI_DASHBOARD_{name}": str(value) for name, value in settings.items()}
        minting = [*program, "token", "script", "--role", "viewer"]
        token = subprocess.check_output(minting, env=env, cwd="/", text=True).strip()
        for arguments in (["worker"], json.loads(command)):
            process = Process([*program, *arguments], log=tmp_path / arguments[0], cwd=Path("/"), env=env)
            running.callback(process.stop, grace=30)
        caller = Caller(f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"})
        process.wait_until(lambda: caller.states() == {"local": "live"})
        asset = re.search(r'"(/static/[^"]+)"', caller.request("/").data.decode())[1]
        assert [caller.status(path) for path in (asset, "/readyz")] == [200, 200]
