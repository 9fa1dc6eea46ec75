"""What the upgrade report measures against: one version, or one for each minor version."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from pools.fleet.contents import Fleet
from pools.fleet.errors import InputError
from pools.fleet.versions import typed_version
from topology.records.versions import Version, leaves_patch_open, parse_version

UpgradeStatus = Literal["behind", "unknown", "on"]
MAX_TARGETS = 10
_BETWEEN = str.maketrans(",;", "  ")


class VersionError(InputError, ValueError):
    pass


class UpgradeTarget(Struct, frozen=True):
    versions: tuple[Version, ...]  # oldest first, and at most one of each minor version

    def __str__(self) -> str:
        return ", ".join(map(str, self.versions))

    @property
    def several(self) -> bool:
        return len(self.versions) > 1

    def needed_by(self, running: Version | None) -> Version:
        """That of its own minor version, or else of the next that has one."""
        later = (each for each in self.versions if running and each[:2] >= running[:2])
        return next(later, self.versions[-1])

    def judge(self, text: str) -> UpgradeStatus:
        running = parse_version(text)
        if running is None:
            return "unknown"
        needed = self.needed_by(running)
        if leaves_patch_open(text, str(needed)):
            return "unknown"
        return "on" if running.order >= needed.order else "behind"


def as_target(version: Version | UpgradeTarget) -> UpgradeTarget:
    return version if isinstance(version, UpgradeTarget) else UpgradeTarget((version,))


def typed_target(text: str) -> UpgradeTarget | None:
    """Takes "v1.33.6, v1.34.2" and "1.33.6 and 1.34.2". None if there is no text."""
    words = [each for each in text.translate(_BETWEEN).split() if each.lower() not in ("and", "or")]
    if len(words) > MAX_TARGETS:
        raise VersionError(f"version: give at most {MAX_TARGETS} versions")
    by_minor: dict[tuple[int, int], Version] = {}
    for word in words:
        if (version := typed_version(word)) is None:
            raise VersionError("version: give a Kubernetes version, such as v1.34 or v1.34.1")
        if (other := by_minor.setdefault(version[:2], version)) != version:
            raise VersionError(f"version: give one for each minor version, not both {other} and {version}")
    return UpgradeTarget(tuple(by_minor[minor] for minor in sorted(by_minor))) if words else None


def machines_by_version(fleet: Fleet) -> Counter[Version]:
    """How many machines run each version, or are meant to."""
    counts = Counter[Version]()
    for pool in (row.summary for row in fleet.pools):
        running = Counter[Version | None]()
        for text, count in pool.versions.items():
            running[parse_version(text)] += count
        if pool.version_scheme == "kubernetes":
            for asked in map(parse_version, (pool.version, pool.progress.to_version)):
                running[asked] = max(running[asked], pool.total if pool.desired is None else pool.desired)
        counts.update({version: count for version, count in running.items() if version})
    return counts


def default_version(fleet: Fleet) -> Version | None:
    """The newest, but not one that a single machine is trying out."""
    counts = machines_by_version(fleet)
    shared = [version for version, count in counts.items() if count > 1]
    return max(shared or counts, key=lambda each: (each.order, str(each)), default=None)
