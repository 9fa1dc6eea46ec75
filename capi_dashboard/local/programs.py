"""Find a server program, or install it once from conda-forge into a cache folder."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from capi_dashboard.local.errors import LocalError

# Program -> the conda-forge package that holds it.
PACKAGES = {
    "redis-server": "redis-server >=7",
    "etcd": "etcd >=3.4",
    "kube-apiserver": "kubernetes-server 1.34.*",
    "kubectl": "kubernetes-client 1.34.*",
    "helm": "kubernetes-helm",
    "nginx": "nginx",
    "postgres": "postgresql >=15",
}

ENVTEST_ADVICE = "Run `setup-envtest use -p path` and set KUBEBUILDER_ASSETS to the folder that it prints."
ADVICE = {
    "redis-server": "Install Redis with your package manager, or set CAPI_DASHBOARD_REDIS_URL.",
    "etcd": ENVTEST_ADVICE,
    "kube-apiserver": ENVTEST_ADVICE,
}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "capi-dashboard"


def find_program(name: str) -> Path:
    """The program from KUBEBUILDER_ASSETS, else from PATH, else from the cache."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    found = (assets and shutil.which(name, path=assets)) or shutil.which(name)
    return Path(found).absolute() if found else cached_program(name)


def cached_program(name: str) -> Path:
    prefix = cache_folder() / name
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with open(prefix.with_suffix(".lock"), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():  # Another process may have installed it while we waited.
                    shutil.rmtree(prefix, ignore_errors=True)
                    _install(name, prefix)
                    complete.touch()
        except OSError as error:
            raise LocalError(
                f"Cannot install {name} into {prefix}: {error.strerror}. "
                "Set XDG_CACHE_HOME to a folder that you can write to."
            ) from error
    return prefix / "bin" / name


def _install(name: str, prefix: Path) -> None:
    print(f"Installing {name} from conda-forge into {prefix} (only this once)", file=sys.stderr, flush=True)
    # In a process of its own, so that the installer's memory and threads do not stay with the server.
    command = [sys.executable, "-m", "capi_dashboard.local.install", PACKAGES[name], str(prefix)]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2])
    if not (prefix / "bin" / name).exists() or result.returncode:
        cause = result.stdout.strip() or "the package does not hold it on this platform"
        advice = ADVICE.get(name, "Install it and put it on PATH.")
        raise LocalError(f"{name} is not on PATH and could not be installed: {cause}. {advice}")
