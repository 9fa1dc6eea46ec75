"""The data folder holds sessions, token hashes and the secret key, so only its owner may read them."""

import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from capi_dashboard.config.environment import SettingsError

_SPARE = "spare-room"
_SPARE_BYTES = 1024 * 1024


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SettingsError(
            f"The data folder {folder} cannot be written to: {error.strerror}. Choose another --data-dir."
        ) from None
    # A mounted volume may belong to someone else, and we must not restrict a shared folder such as /tmp.
    status = folder.stat()
    if status.st_uid == os.geteuid() and not status.st_mode & 0o1000:
        folder.chmod(0o700)


def keep_spare_room(folder: Path) -> None:
    """Sets some space aside for a full disk. Even to be read, SQLite must make a file."""
    spare = folder / _SPARE
    with suppress(OSError):
        if shutil.disk_usage(folder).free > 4 * _SPARE_BYTES and not spare.exists():
            with open(spare, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(os.urandom(_SPARE_BYTES))


def free_spare_room_if_full(folder: Path) -> None:
    with suppress(OSError):
        if shutil.disk_usage(folder).free < _SPARE_BYTES:
            (folder / _SPARE).unlink()


def sqlite_file(folder: Path) -> Path:
    """Made here because SQLite would make it readable by all; its journal files inherit the mode."""
    path = folder / "dashboard.sqlite3"
    if not path.exists():
        path.touch(mode=0o600)
    elif not os.access(path, os.W_OK):
        _keep_index_writable(path.with_name(f"{path.name}-shm"))
    return path


def _keep_index_writable(index: Path) -> None:
    """SQLite gives a new index the database's mode. A process that opens it read-only stays read-only."""
    with suppress(OSError):
        if not index.exists():
            index.write_bytes(b"\0")
        index.chmod(0o600)


def secret_key(folder: Path) -> str:
    path = folder / "secret-key"
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            # Unlike a rename, a link fails if another process got there first, so all agree on one key.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    key = path.read_text().strip()
    if not key:
        raise SettingsError(f"{path} is empty. Delete it to get a new key; everyone must then sign in again.")
    return key
