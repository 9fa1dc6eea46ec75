"""Every guard's code. Scripts depend on these, and docs/actions.md explains each."""

from enum import StrEnum

from pools.actions.planning.plan import Guard


class Code(StrEnum):
    READ_ONLY = "read-only"
    NO_FRESH_READ = "no-fresh-read"
    NO_PERMISSION = "no-permission"
    WRITE_REFUSED = "write-refused"
    WEBHOOK_FAILING = "webhook-failing"
    CONTROLLER_DOWN = "controller-down"
    NO_POOL = "no-pool"
    NO_CHANGE = "no-change"
    UNSUPPORTED = "unsupported"
    POOL_DELETING = "pool-deleting"
    TARGET_DELETING = "target-deleting"
    PAUSED = "paused"
    PARTLY_PAUSED = "partly-paused"
    UPGRADE_PENDING = "upgrade-pending"
    UPGRADE_HELD = "upgrade-held"
    PROVIDER_IGNORES = "provider-ignores"
    UNKNOWN_PROVIDER = "unknown-provider"
    CLOUD_CHOOSES = "cloud-chooses"
    EXTERNALLY_MANAGED = "externally-managed"
    AUTOSCALER = "autoscaler"
    OUTSIDE_BOUNDS = "outside-bounds"
    SIBLING_MARKED = "sibling-marked"
    SIBLING_DELETING = "sibling-deleting"
    ROLLOUT_UNDER_WAY = "rollout-under-way"
    LOW_CAPACITY = "low-capacity"
    ZONE_EMPTY = "zone-empty"
    QUORUM = "quorum"
    CONTROL_PLANE_SIZE = "control-plane-size"
    GITOPS = "gitops"
    GENERATED = "generated"
    OTHER_WRITER = "other-writer"
    FROZEN = "frozen"
    NO_REPLACEMENT = "no-replacement"
    PLACE_HELD = "place-held"
    UNEVEN_ZONES = "uneven-zones"
    UNSETTLED = "unsettled"
    LARGE_JUMP = "large-jump"
    MAY_PICK_AGAIN = "may-pick-again"
    WRONG_VICTIM = "wrong-victim"
    DELETES_AT_ONCE = "deletes-at-once"
    WOULD_BE_UNDONE = "would-be-undone"
    NOT_DRAINING = "not-draining"
    OVERRIDES_PROTECTION = "overrides-protection"
    NO_HEALTH_CHECK = "no-health-check"
    NOT_REMEDIATED = "not-remediated"
    ON_DELETE = "on-delete"
    NO_DRAIN = "no-drain"
    TOPOLOGY_OWNED = "topology-owned"
    TOPOLOGY_STUCK = "topology-stuck"
    VERSION_SKEW = "version-skew"
    DOWNGRADE = "downgrade"
    PINNED_IMAGE = "pinned-image"
    ONLY_NEW_MACHINES = "only-new-machines"
    EDIT_NOT_REACHED = "edit-not-reached"
    PROVIDER_ERROR = "provider-error"
    MOVE_UNFINISHED = "move-unfinished"
    RESUME_STARTS_WORK = "resume-starts-work"
    NO_PREVIOUS = "no-previous"
    TEMPLATE_GONE = "template-gone"
    TEMPLATE_CHANGED = "template-changed"
    REDOES_CHANGE = "redoes-change"
    UNKNOWN_VERSION = "unknown-version"


def block(code: Code, message: str, instead: str, *, offer: str = "", snippet: str = "") -> Guard:
    return Guard(code.value, "block", message, instead, offer, snippet)


def warn(code: Code, message: str, instead: str = "") -> Guard:
    return Guard(code.value, "warn", message, instead)
