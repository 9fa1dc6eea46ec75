"""The parts that every record shares."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from topology.records import keys


class Value(Struct, frozen=True, omit_defaults=True, gc=False):
    """Records hold no cycles, so the garbage collector need not walk tens of thousands of them."""


class Ref(Value, frozen=True, array_like=True, order=True, cache_hash=True):
    group: str
    kind: str
    namespace: str
    name: str


class PoolKey(NamedTuple):
    namespace: str
    kind: str  # lower case, as in URLs
    name: str


class ClusterKey(NamedTuple):
    namespace: str
    name: str


NO_CLUSTER = "-"
"""The cluster name of an object that names none. No Kubernetes name can equal it."""


class Owner(Value, frozen=True, array_like=True):
    kind: str
    name: str
    uid: str
    controller: bool = False


class Condition(Value, frozen=True, array_like=True):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    since: datetime | None = None
    message: str = ""
    # Old-style conditions are kept only where no new-style one has the same type.
    old_style: bool = False
    severity: str = ""
    # From a profile. An activity is False at rest. The other two overrule what the reason suggests.
    meaning: Literal["", "activity", "waiting", "error"] = ""


class Meta(Value, frozen=True):
    ref: Ref
    api_version: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    created: datetime | None = None
    deleted: datetime | None = None
    cluster: str = NO_CLUSTER
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}  # only those that `redact.is_safe_annotation` allows
    # When the mark, pause, freeze and remediation annotations were set, where that can be told.
    annotated: dict[str, datetime] = {}
    owners: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()


class BaseRecord(Value, frozen=True, kw_only=True, tag=True, tag_field="record"):
    meta: Meta
    conditions: tuple[Condition, ...] = ()
    observed_generation: int | None = None
    failure: str = ""  # failureMessage, or failureReason without one

    @property
    def ref(self) -> Ref:
        return self.meta.ref

    @property
    def kind(self) -> str:
        return self.meta.ref.kind

    @property
    def namespace(self) -> str:
        return self.meta.ref.namespace

    @property
    def name(self) -> str:
        return self.meta.ref.name

    @property
    def uid(self) -> str:
        return self.meta.uid

    @property
    def cluster_key(self) -> ClusterKey:
        return ClusterKey(self.namespace, self.meta.cluster)

    @property
    def deleting(self) -> bool:
        return self.meta.deleted is not None

    @property
    def pause_annotated(self) -> bool:
        return keys.PAUSED in self.meta.annotations

    @property
    def marked(self) -> bool:
        """Any value counts, even "false"."""
        return keys.MARK in self.meta.annotations

    @property
    def frozen(self) -> bool:
        return keys.FREEZE in self.meta.annotations

    def condition(self, type: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == type:
                return condition
        return None

    def is_true(self, type: str) -> bool:
        condition = self.condition(type)
        return condition is not None and condition.status == "True"

    def is_false(self, type: str) -> bool:
        condition = self.condition(type)
        return condition is not None and condition.status == "False"

    def owner(self, kind: str) -> Owner | None:
        return next((owner for owner in self.meta.owners if owner.kind == kind), None)


class Bounds(Value, frozen=True):
    min: int | None = None
    max: int | None = None


class Strategy(Value, frozen=True):
    """As written; unset parts take the controller's defaults. Sizes are counts or percentages ("25%")."""

    type: str = ""
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None
    delete_order: str = ""


# By the kind that applies an object: how its field managers' names begin, and what becomes of an edit.
_APPLIERS = {
    "Kustomization": ("kustomize-controller", "may undo an edit at its next sync"),
    "Application": ("argocd", "may undo an edit at its next sync"),
    "HelmRelease": ("helm", "may undo an edit at its next upgrade, or sooner if it corrects drift"),
    "release": ("helm", "its next upgrade may undo an edit, or fail on it"),
}


class GitOps(Value, frozen=True):
    tool: Literal["Flux", "Argo CD", "Helm"]
    kind: str  # Kustomization, HelmRelease, Application or release
    name: str

    @property
    def title(self) -> str:
        return f"{self.tool} {self.kind} {self.name}"

    @property
    def reads_git(self) -> bool:
        """Helm alone applies a chart only when someone runs it."""
        return self.tool != "Helm"

    def is_manager(self, manager: str) -> bool:
        return manager.startswith(_APPLIERS[self.kind][0])

    def applies(self, what: str) -> str:
        return f"The {self.title} applies {what}, and {_APPLIERS[self.kind][1]}."


class Sizer(Value, frozen=True):
    """A controller, other than the cluster autoscaler, that sizes a pool or generates an object."""

    name: str
    # The object from which it generates the whole pool, so that it undoes edits. Empty for an autoscaler.
    source: str = ""
    undoes: str = "within seconds"
    on_replacement: str = ""  # the warning, if an autoscaler of this pool does not adopt a replacement


class FieldManager(Value, frozen=True):
    """A field manager, and which it owns of the fields that actions write, as `managers` names them."""

    manager: str
    time: datetime | None
    fields: tuple[str, ...]
    foreign: bool = False  # no profile says that it is harmless


class Selector(Value, frozen=True):
    """A label selector, as requirements of key, operator and values."""

    requirements: tuple[tuple[str, str, tuple[str, ...]], ...] = ()

    def matches(self, labels: dict[str, str]) -> bool:
        return all(_passes(labels.get(key), operator, values) for key, operator, values in self.requirements)


def _passes(value: str | None, operator: str, values: tuple[str, ...]) -> bool:
    match operator:
        case "In" | "NotIn":
            return (value in values) == (operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) == (operator == "Exists")
        case "Gt" | "Lt" if value and values and value.isdecimal() and values[0].isdecimal():
            return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
    return False
