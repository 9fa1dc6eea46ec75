"""Which repository and branch a checkout is of. Git's files are only read, and Git is never run."""

import os
import re
from pathlib import Path
from typing import NamedTuple


class Repository(NamedTuple):
    """Each is empty where it is not known."""

    top: Path
    addresses: tuple[str, ...] = ()
    revisions: tuple[str, ...] = ()  # its branch, or those that the user says it leads to
    default_branch: str = ""
    is_detached: bool = False

    def is_for(self, revision: str) -> bool:
        """HEAD is the default branch, which a CI job's checkout seldom records."""
        defaults = [self.default_branch] if self.default_branch else ["main", "master"]
        return any(each in self.revisions for each in [revision, *defaults * (revision == "HEAD")])


def find_repository(folder: Path) -> Repository:
    top = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
    if not top:
        return Repository(folder)
    # In a worktree or a submodule, .git is a file that names the folder.
    own = top / (_read(top / ".git").removeprefix("gitdir:").strip() or ".git")
    common = own / _read(own / "commondir").strip()
    remotes = re.findall(r"(?ms)^\s*\[remote .*?(?=^\s*\[|\Z)", _read(common / "config"))
    # A fork's upstream is another repository, often with the same names in it.
    remotes = [each for each in remotes if each.lstrip().startswith('[remote "origin"]')] or remotes
    urls = re.findall(r'(?im)^\s*url\s*=\s*"?([^\s"]+)', "\n".join(remotes))
    # A clone of a folder says nothing of where that folder came from.
    addresses = tuple(address_of(each) for each in urls if not each.startswith(("/", ".", "file:")))
    head = _read(own / "HEAD")
    # With its references in a table, Git leaves a placeholder here.
    branches = tuple(re.findall(r"\Aref: refs/heads/(?!\.invalid)(\S+)", head))
    default = _read(common / "refs/remotes/origin/HEAD").partition("refs/remotes/origin/")[2].strip()
    return Repository(top, addresses, branches, default, bool(head and not branches))


def address_of(url: str) -> str:
    """The host and path, which are the same over HTTPS and SSH, and hold no credentials."""
    scheme, _, rest = url.strip().lower().rpartition("://")
    rest = rest.rpartition("@")[2].partition("?")[0]
    rest = re.sub(r"^([^/:]+):\d+(?=/)", r"\1", rest) if scheme else rest
    host, *path = re.findall(r"[^/:]+", rest.rstrip("/").removesuffix(".git")) or ["?"]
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
