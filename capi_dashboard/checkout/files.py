"""The checkout's files. Edits are held in memory until a whole change is proved, and then written."""

import codecs
import os
import secrets
import stat
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from capi_dashboard.checkout.refusals import Cause, Refusal

T = TypeVar("T")

_SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class FileChange(NamedTuple):
    file: Path
    before: str | None
    after: str


class Checkout:
    """Reads below `top`, the repository's root, and writes only below `folder`. Paths have no symlinks."""

    def __init__(self, folder: Path, top: Path) -> None:
        self.folder, self.top = folder, top
        self._texts: dict[Path, str | None] = {}
        self._boms: dict[Path, bytes] = {}
        self._saved: dict[Path, str | None] = {}  # what each edited file held before this change
        self._added: set[Path] = set()
        self._mentions: dict[str, list[Path]] = {}
        self._results: dict[Hashable, tuple[Any, set[Path]]] = {}
        self._readers: dict[Path, set[Hashable]] = {}
        self._reading: list[set[Path]] = []

    def resolve(self, path: Path) -> Path | None:
        """None if it leads out of the repository, or into Git's own folder."""
        try:
            real = Path(os.path.realpath(path))
        except ValueError:
            return None
        inside = real.is_relative_to(self.top)
        return real if inside and ".git" not in map(str.lower, real.relative_to(self.top).parts) else None

    def name(self, file: Path) -> str:
        return os.path.relpath(file, self.folder)

    def manifests(self) -> list[Path]:
        """Every file that may hold manifests, as it is listed. It may be a symlink."""
        self._note(self.top)
        return [*self._listed, *sorted(self._added)]

    def mentioning(self, word: str) -> list[Path]:
        """The manifests that had the word when they were first read. The others are not kept in memory."""
        if word not in self._mentions:
            files = dict.fromkeys(map(self.resolve, self._listed))
            self._mentions[word] = [each for each in files if each and word in (self._load(each) or "")]
        return self._mentions[word]

    @cached_property
    def _listed(self) -> list[Path]:
        found = []
        for folder, folders, names in os.walk(self.top):
            # A folder with a .git of its own is another repository, such as a submodule.
            folders[:] = sorted(
                each for each in folders if each != ".git" and not os.path.lexists(Path(folder, each, ".git"))
            )
            wanted = (each for each in sorted(names) if each.endswith(_SUFFIXES) or each in KUSTOMIZATIONS)
            found += [Path(folder, each) for each in wanted]
        return found

    def read(self, file: Path) -> str | None:
        """None if there is no such file, or it cannot be read."""
        self._note(file)
        if file not in self._texts:
            self._texts[file] = self._load(file)
        return self._texts[file]

    def _load(self, file: Path) -> str | None:
        try:
            if not file.is_file():
                return None
            content = file.read_bytes()
            bom = self._boms[file] = next((each for each in _BOMS if content.startswith(each)), b"")
            return content[len(bom) :].decode(_BOMS.get(bom, "utf-8"), "surrogateescape")
        except (OSError, UnicodeError):
            return None

    def remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        """The result of `work`, which runs again only once a file that it read has been edited."""
        if key not in self._results:
            files: set[Path] = set()
            self._reading.append(files)
            try:
                self._results[key] = work(), files
            finally:
                self._reading.pop()
            for file in files:
                self._readers.setdefault(file, set()).add(key)
        result: T = self._results[key][0]
        if self._reading:
            self._reading[-1] |= self._results[key][1]
        return result

    def _note(self, file: Path) -> None:
        if self._reading:
            self._reading[-1].add(file)

    def stage(self, file: Path, text: str) -> None:
        if self.resolve(file) != file or not file.is_relative_to(self.folder):
            raise Refusal(Cause.OUTSIDE, "The place to edit is outside the given folder.", file)
        if any(os.path.lexists(each / ".git") for each in file.parents if self.top in each.parents):
            raise Refusal(Cause.OUTSIDE, "The place to edit is in a submodule.", file)
        self._saved.setdefault(file, self.read(file))
        self._set(file, text)

    def _set(self, file: Path, text: str | None) -> None:
        stale = [file]
        if text is None or self._texts[file] is None:
            self._added ^= {file}
            stale.append(self.top)
        self._texts[file] = text
        for key in (key for each in stale for key in self._readers.pop(each, ())):
            self._results.pop(key, None)

    @contextmanager
    def whole_change(self) -> Iterator[None]:
        """Takes back what was staged, if anything goes wrong."""
        try:
            yield
        except BaseException:
            for file, text in self._saved.items():
                self._set(file, text)
            raise
        finally:
            self._saved = {}

    def staged(self) -> list[FileChange]:
        changes = (FileChange(file, old, self._texts[file] or "") for file, old in self._saved.items())
        return [each for each in changes if each.before != each.after]

    def write(self) -> None:
        """In the order of the edits, so that a crash never leaves a pool that names a missing template."""
        written: list[FileChange] = []
        try:
            for change in self.staged():
                self._replace(change.file, change.before, change.after)
                written.append(change)
        except BaseException:
            for change in reversed(written):
                if change.before is None:
                    change.file.unlink()
                else:
                    self._replace(change.file, change.after, change.before)
            raise

    def _replace(self, file: Path, old: str | None, new: str) -> None:
        is_as_read = not os.path.lexists(file) if old is None else self._load(file) == old
        if self.resolve(file) != file or not is_as_read:
            raise Refusal(
                Cause.UNWRITABLE, "Something else changed the file meanwhile. Run this again.", file
            )
        bom = self._boms.get(file, b"")
        temporary = file.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with open(temporary, "xb") as stream:
                if old is not None:
                    status = file.stat()
                    # A job in a container is often root, in a checkout that belongs to someone else.
                    with suppress(PermissionError):
                        os.fchown(stream.fileno(), status.st_uid, status.st_gid)
                    os.fchmod(stream.fileno(), stat.S_IMODE(status.st_mode))
                stream.write(bom + new.encode(_BOMS.get(bom, "utf-8"), "surrogateescape"))
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(temporary, file)
        except OSError as error:
            raise Refusal(Cause.UNWRITABLE, f"The file cannot be written: {error.strerror}.", file) from None
        finally:
            with suppress(OSError):
                temporary.unlink()
