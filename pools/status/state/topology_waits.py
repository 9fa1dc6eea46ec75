"""What a Cluster says that a change of its topology waits for, in any release's words."""

import re
from typing import NamedTuple

from pools.status.state.conditions import is_error, words_of
from pools.status.state.quoting import lines, says
from pools.status.wording import listed
from topology.records import Cluster, Condition, Pool, TopologyEntry
from topology.records.versions import parse_version

_HOOK_LINE = re.compile(r'Following hooks are blocking|hook "\w+" is blocking')
_HOOK_NAME = re.compile(r"\b(?:Before|After)(?:Cluster|ControlPlane|Workers)[A-Z]\w+")
_HOOK_ANNOTATION = re.compile(r"before-upgrade\.hook\.cluster\.cluster\.x-k8s\.io[\w/.-]*")
_POOLS_UPGRADING = re.compile(
    r"Machine(?:Deployment|Pool)(?:s|\(s\))? ((?:[\w.-]+, )*[\w.-]+)(?: \(\d+ more\))? (?:are )?upgrading"
)
_CONTROL_PLANE_AT_WORK = re.compile(r"Control ?[Pp]lane (?:is )?(?:upgrading|completing|reconciling)")
_DEFERRED = re.compile(r"to version \S+ deferred")


class Hook(NamedTuple):
    names: tuple[str, ...]
    words: str

    @property
    def title(self) -> str:
        return f"the hook {listed(self.names)}" if self.names else "a lifecycle hook"

    @property
    def sentence(self) -> str:
        return f"It waits for {self.title}. {says('Cluster API', self.words)}"

    @property
    def next_step(self) -> str:
        if annotations := _HOOK_ANNOTATION.findall(self.words):
            return (
                f"Find out who set {listed(annotations)} on the Cluster. Remove it once their work is done."
            )
        return "Read the log of the runtime extension that answers the hook. Its ExtensionConfig names it."


def unreconciled(cluster: Cluster | None) -> Condition | None:
    condition = cluster.condition("TopologyReconciled") if cluster else None
    return condition if condition and condition.status != "True" else None


def is_failing(condition: Condition) -> bool:
    return is_error(condition) or condition.reason == "ClusterClassNotReconciled"


def misses_a_node(condition: Condition) -> bool:
    """The topology fails like this for a moment whenever a MachinePool loses a Node in an upgrade."""
    return "failed to get Node" in condition.message


def blocking_hook(cluster: Cluster | None) -> Hook | None:
    words = ""
    if (condition := unreconciled(cluster)) and not is_failing(condition):
        words = next(filter(_HOOK_LINE.search, lines(condition.message)), "")
        words = words or (words_of(condition) if condition.reason == "LifecycleHookBlocking" else "")
    deleting = cluster.condition("Deleting") if cluster else None
    if not words and deleting and deleting.reason == "WaitingForBeforeDeleteHook":
        words = words_of(deleting)
    return Hook(tuple(sorted(set(_HOOK_NAME.findall(words)))), words) if words else None


def pools_upgrading(cluster: Cluster | None) -> list[str]:
    """The names of the workers whose turn it is."""
    condition = unreconciled(cluster)
    runs = _POOLS_UPGRADING.findall(condition.message) if condition else []
    return [name for run in runs for name in run.split(", ") if name != "..."]


def is_upgrading(control: Pool | None, version: str = "") -> bool:
    """Whether a control plane runs an older version than this one, or else than its own spec's."""
    if control is None:
        return False
    running, wanted = parse_version(control.observed_version), parse_version(version or control.version)
    if not (running and wanted):
        return False
    # A cloud may report no patch, and may have moved to a later version by itself.
    if running.patch is None or wanted.patch is None:
        return (running.major, running.minor) < (wanted.major, wanted.minor)
    return running.order < wanted.order


def says_control_plane_works(condition: Condition) -> bool:
    return _CONTROL_PLANE_AT_WORK.search(condition.message) is not None


def says_deferred(condition: Condition) -> bool:
    return condition.reason.endswith("Deferred") or _DEFERRED.search(condition.message) is not None


def deferring_entry(cluster: Cluster, pool: Pool) -> TopologyEntry | None:
    """The pool's own entry if its upgrade is deferred, or an earlier one that holds the sequence."""
    entries = (
        [each for each in cluster.topology.entries if each.type is pool.type] if cluster.topology else []
    )
    own = next((each for each in entries if each.name == pool.topology_entry), None)
    if own is None or own.deferred or own.holds_sequence:
        return own
    return next((each for each in entries[: own.index] if each.holds_sequence), None)
