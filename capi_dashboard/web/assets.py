"""Static files: ours and a few from installed libraries, named by content and compressed at start."""

import fcntl
import functools
import hashlib
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage
from django.core.management import call_command
from whitenoise.storage import CompressedManifestStaticFilesStorage

# Package, which is also the URL's folder -> where in it the files are, and those that we use.
LIBRARY_FILES = {
    "plotly": ("package_data", ["plotly.min.js"]),
    "django_htmx": ("static/django_htmx", ["htmx-2.min.js"]),
    "ninja": ("static/ninja", ["swagger-ui-bundle.js", "swagger-ui.css", "swagger-ui-init.js"]),
}


def _folder(package: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is a dependency"
    return Path(spec.origin).parent / LIBRARY_FILES[package][0]


class _EagerlyCompiled(FileSystemStorage):
    """Asks Chromium to compile a script while it downloads, on another thread than the page's."""

    def _open(self, name: str, mode: str = "rb") -> "ContentFile[bytes]":
        return ContentFile(b"//# allFunctionsCalledOnLoad\n" + Path(self.path(name)).read_bytes(), name)


class LibraryFinder(finders.BaseFinder):
    """Finds only the files that pages load: these packages hold 15 MB more."""

    def find(self, path: str, find_all: bool = False, **kwargs: Any) -> Any:
        package, _, name = path.partition("/")
        if package not in LIBRARY_FILES or name not in LIBRARY_FILES[package][1]:
            return []
        found = str(_folder(package) / name)
        return [found] if find_all else found

    def list(self, ignore_patterns: Iterable[str] | None) -> Iterator[tuple[str, FileSystemStorage]]:
        for package, (_, names) in LIBRARY_FILES.items():
            storage = (_EagerlyCompiled if package == "plotly" else FileSystemStorage)(_folder(package))
            storage.prefix = package  # type: ignore[attr-defined]
            yield from ((name, storage) for name in names)


class Storage(CompressedManifestStaticFilesStorage):  # type: ignore[misc]
    # No file refers to another, except to the source maps that we leave out.
    patterns = ()
    keep_only_hashed_files = True

    def __init__(self) -> None:
        super().__init__()
        # Every page names a dozen files, and each URL is slow to work out.
        self.url = functools.cache(self.url)  # type: ignore[has-type]


def collect() -> None:
    """Runs collectstatic unless the files are as they were last time."""
    sources = sorted(
        Path(storage.path(name)) for finder in finders.get_finders() for name, storage in finder.list([])
    )
    state = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in sources]
    fingerprint = hashlib.sha256(repr(state).encode()).hexdigest()
    with open(settings.DATA_DIR / "static.stamp", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != fingerprint or not (settings.STATIC_ROOT / Storage.manifest_name).exists():
            call_command("collectstatic", interactive=False, verbosity=0)
            stamp.truncate(0)
            stamp.write(fingerprint)
