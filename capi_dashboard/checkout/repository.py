"""Which repository and branch a checkout is of. Git's files are only read, and Git is never run."""

import os
import re
from pathlib import Path
from typing import NamedTuple


class Repository(NamedTuple):
    """Each is empty where it is not known."""

    top: Path
    addresses: tuple[str, ...] = ()
    branch: str = ""
    is_detached: bool = False


def find_repository(folder: Path) -> Repository:
    top = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
    if not top:
        return Repository(folder)
    # In a worktree or a submodule, .git is a file that names the folder.
    own = top / (_read(top / ".git").removeprefix("gitdir:").strip() or ".git")
    config = _read(own / _read(own / "commondir").strip() / "config")
    remotes = re.findall(r"(?ms)^\s*\[remote .*?(?=^\s*\[|\Z)", config)
    urls = re.findall(r'(?im)^\s*url\s*=\s*"?([^\s"]+)', "\n".join(remotes))
    # A clone of a folder says nothing of where that folder came from.
    addresses = tuple(address_of(each) for each in urls if not each.startswith(("/", ".", "file:")))
    head = _read(own / "HEAD")
    # With its references in a table, Git leaves a placeholder here.
    branch = re.match(r"ref: refs/heads/(?!\.invalid)(.+)", head)
    return Repository(top, addresses, branch[1].strip() if branch else "", bool(head and not branch))


def address_of(url: str) -> str:
    """The host and path, which are the same over HTTPS and SSH, and hold no credentials."""
    scheme, _, rest = url.strip().lower().rpartition("://")
    rest = rest.rpartition("@")[2]
    rest = re.sub(r"^([^/:]+):\d+(?=/)", r"\1", rest) if scheme else rest
    host, *path = (each for each in re.split(r"[/:]", rest.rstrip("/").removesuffix(".git") or "?") if each)
    # Azure DevOps and Bitbucket Server have a path of their own for each protocol.
    path = [
        each for index, each in enumerate(path) if each != "_git" and (index or each not in ("v3", "scm"))
    ]
    return "/".join([re.sub(r"^(ssh|altssh|www)\.", "", host), *path])


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace") if file.is_file() else ""
    except (OSError, ValueError):
        return ""
