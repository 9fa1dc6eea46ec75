"""The names that one field has had in the API versions of Cluster API and its providers."""

from topology.providers.control_plane import ControlPlaneFields
from topology.records.fields import Path, dotted

# Each line is one field or section. Only a version's schema can say which of the names it has.
_NAMES = (
    ("rollout.after", "rolloutAfter"),
    ("rollout.strategy", "rolloutStrategy", "strategy"),
    ("deletion.order", "strategy.rollingUpdate.deletePolicy"),
    ("topology.classRef.name", "topology.class"),
    ControlPlaneFields().template,
    ("spec.flavor.filter.name", "spec.flavor"),
    ("spec.flavor.id", "spec.flavorID"),
)


def paths_of(path: Path) -> list[Path]:
    """The path itself, and then each that the field may have in another version."""
    found = [path]
    for names in _NAMES:
        parts = [dotted(each) for each in names]
        for part in parts:
            for start in (each for each in range(len(path)) if path[each : each + len(part)] == part):
                found += [(*path[:start], *other, *path[start + len(part) :]) for other in parts]
    return list(dict.fromkeys(found))
