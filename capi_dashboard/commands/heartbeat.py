"""How a worker tells its parent that it is not frozen: it keeps making a file, which the parent removes."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_VARIABLE = "CAPI_WORKER_HEARTBEAT"


@contextmanager
def listening() -> Iterator[tuple[dict[str, str], Callable[[], bool]]]:
    """Gives one worker's variables, and a function that says whether it has beaten since the last call."""
    with tempfile.TemporaryDirectory(prefix="capi-worker-") as folder:
        path = Path(folder, "alive")

        def has_beaten() -> bool:
            # If a cleaner of temporary files has removed the folder, the worker cannot be heard.
            beaten = path.exists() or not path.parent.exists()
            path.unlink(missing_ok=True)
            return beaten

        yield {_VARIABLE: str(path)}, has_beaten


def is_supervised() -> bool:
    return bool(os.environ.get(_VARIABLE))


def send_while(is_working: Callable[[], bool]) -> None:
    """Does nothing in a worker that no parent supervises."""

    def beat(path: Path) -> None:
        while True:
            if is_working():
                with suppress(OSError):
                    path.touch()
            time.sleep(1)

    if name := os.environ.get(_VARIABLE):
        threading.Thread(target=beat, args=[Path(name)], name="heartbeat", daemon=True).start()
