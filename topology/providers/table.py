"""The manual's tables of pools and control planes. Print them with `python -m topology.providers.table`."""

from collections.abc import Iterable

from topology.providers.control_plane import ControlPlaneProfile
from topology.providers.loading import BUILT_IN, Profiles, catalog_of
from topology.providers.profile import Profile

_HEADINGS = (
    "Pool",
    "Kind",
    "Machines",
    "Mark and remove",
    "Replace",
    "Scale-down",
    "What replaces instances",
)
_MACHINES = {"always": "Yes", "optional": "If the provider's feature gate is on", "never": "No"}
_MARKS = {"immediate": "Yes; a mark deletes at once", "priority": "Yes", "ignored": "No"}
_SCALE_DOWN = {"marked-at-once": "By its delete policy", "outdated-first": "Outdated first, then marked"}
_CLOUD_DRAINS = {
    "yes": "The cloud picks, and drains",
    "time-limited": "The cloud picks, and drains for a limited time",
    "no": "The cloud picks, with no drain",
    "unknown": "The cloud picks",
}
_PLANE_HEADINGS = (
    "Control plane",
    "Kind",
    "Made of",
    "etcd's health",
    "Updates",
    "Versions",
    "Mark and remove",
)
_REPLICAS = {
    "machines": "Machines",
    "pods": "Pods",
    "hosted": "Nothing that shows",
    "deployments": "MachineDeployments",
}


def support_table(profiles: Profiles) -> str:
    return _table(_HEADINGS, map(_row, profiles.values()))


def control_plane_table(profiles: Profiles) -> str:
    return _table(_PLANE_HEADINGS, map(_plane_row, catalog_of(profiles).control_planes.values()))


def _table(headings: tuple[str, ...], body: Iterable[tuple[str, ...]]) -> str:
    rows = [headings, ("---",) * len(headings), *body]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _row(profile: Profile) -> tuple[str, ...]:
    return (
        profile.title,
        profile.kind,
        _MACHINES[profile.machines],
        _MARKS[profile.mark],
        "Yes" if profile.deletion_terminates else "No",
        _SCALE_DOWN.get(profile.scale_down) or _CLOUD_DRAINS[profile.cloud_drains],
        profile.replaced_by,
    )


def _plane_row(profile: ControlPlaneProfile) -> tuple[str, ...]:
    suffix = profile.version_suffix or ""
    version = "4.19.3" if profile.version_scheme == "openshift" else f"v1.34.1{suffix}"
    return (
        profile.title,
        profile.kind,
        _REPLICAS[profile.replicas] + (", perhaps with no Nodes" if profile.fields.without_nodes else ""),
        _etcd(profile),
        _updates(profile),
        version + (", suffix required" if profile.suffix_required else ""),
        "No" if profile.scale_down == "unknown" else "Yes",
    )


def _etcd(profile: ControlPlaneProfile) -> str:
    if profile.replicas in ("pods", "hosted"):
        return "Left to the provider"
    names = profile.conditions
    where = "Of each member" if names.etcd_member else "Of the whole" if names.etcd else "Not reported"
    return where + ("; may be external" if profile.fields.external_etcd else "")


def _updates(profile: ControlPlaneProfile) -> str:
    if profile.replicas != "machines":
        return "By the provider"
    how = "In place, or new machines" if profile.fields.updates_in_place else "New machines"
    return how + (", which download the version" if profile.downloads_version else ", from an image")


if __name__ == "__main__":
    print(support_table(BUILT_IN), control_plane_table(BUILT_IN), sep="\n", end="")
