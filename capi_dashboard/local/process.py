"""A child process that never outlives its parent."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from capi_dashboard.local.errors import LocalError

# A watcher in the child's own process group waits on a pipe from us. The pipe closes however we end,
# SIGKILL included, and the watcher then kills the group. Unlike PR_SET_PDEATHSIG, this works on macOS
# and does not depend on which thread started the child.
WITH_WATCHER = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class Process:
    """Runs a command in its own session. Output goes to `log`, or to ours if there is none."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        log: Path | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = Path(command[0]).name
        self.log = log
        with open(log, "ab") if log else contextlib.nullcontext() as output:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", WITH_WATCHER, self.name, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=cwd,
                env=env,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait_until(self, ready: Callable[[], object], timeout: float = 180) -> None:
        """Wait for `ready()` to be true. If it never is, stop the process and say why."""
        deadline = time.monotonic() + timeout
        try:
            while not ready():
                if not self.running:
                    raise LocalError(f"{self.name} exited while starting.{self._last_output()}")
                if time.monotonic() > deadline:
                    raise LocalError(f"{self.name} was not ready after {timeout:.0f} s.{self._last_output()}")
                time.sleep(0.1)
        except BaseException:
            self.stop(grace=0)
            raise

    def stop(self, grace: float = 10) -> None:
        """Ask the process to end, and after `grace` seconds kill it and whatever it started."""
        if grace:
            self._child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(grace)
        self._child.kill()
        self._child.wait()
        if self._child.stdin and not self._child.stdin.closed:
            # The watcher may be frozen with the rest. Until the pipe closes, it holds the group's ID.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.stdin.close()

    def _last_output(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()[-8:] if self.log else []
        return " Its last output:\n" + "\n".join(lines) if lines else ""


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
