from argparse import Namespace

from capi_dashboard.terminal import targets
from capi_dashboard.terminal.client import DashboardClient
from capi_dashboard.terminal.exits import ExitCode, TerminalError, exit_codes
from capi_dashboard.terminal.waiting import wait_until_done
from pools.fleet.versions import typed_version


@exit_codes()
def run(arguments: Namespace) -> None:
    target = _target(arguments.kind, arguments.name, arguments.version)
    wait_until_done(DashboardClient.from_environment(), target, arguments.timeout)


def _target(kind: str, name: str, version: str | None) -> targets.WaitTarget:
    if not name.strip():
        raise TerminalError("NAME was given an empty value.", ExitCode.USAGE)
    if version is not None and not typed_version(version):
        raise TerminalError(f"--version must be such as v1.34.1 or 1.34, not {version!r}.", ExitCode.USAGE)
    if kind in ("pool", "cluster"):
        return (targets.AwaitedPool if kind == "pool" else targets.ClusterTarget)(name, version or "")
    if version:
        raise TerminalError("--version goes with a pool or a cluster.", ExitCode.USAGE)
    return targets.RolloutTarget(name) if kind == "rollout" else targets.CampaignTarget(name)
