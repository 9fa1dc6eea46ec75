"""The states of a campaign and of its steps."""

from django.db import models


class CampaignState(models.TextChoices):
    PLANNED = "planned"
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"
    HALTED = "halted"
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"


class StepState(models.TextChoices):
    PENDING = "pending"
    STARTING = "starting"
    AWAITING_COMMIT = "awaiting_commit", "Awaiting commit"
    RUNNING = "running"
    HELD = "held"
    FAILED = "failed"
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    ROLLED_BACK = "rolled_back", "Rolled back"
    CANCELLED = "cancelled"


class RunOutcome(models.TextChoices):
    """What came of one of a schedule's times."""

    STARTED = "started"
    NOTHING_TO_DO = "nothing_to_do", "Nothing to do"
    MISSED = "missed"


ADVANCING = (CampaignState.WAITING, CampaignState.RUNNING)
STOPPED = (CampaignState.PAUSED, CampaignState.HALTED)
UNFINISHED = (*ADVANCING, *STOPPED)

UNDER_WAY = (StepState.STARTING, StepState.AWAITING_COMMIT, StepState.RUNNING)
NEEDS_A_PERSON = (StepState.HELD, StepState.FAILED)
OVER = (StepState.SUCCEEDED, StepState.SKIPPED, StepState.ROLLED_BACK, StepState.CANCELLED)

STEP_STALLED = "step-stalled"
STILL_ROLLING = "still-rolling"
UNDONE = "undone"
SOME_SKIPPED = "some-skipped"
NOT_BEFORE = "not-before"
COMMIT = "commit"
COMMIT_HELD = "commit-held"
# A campaign that has begun a step waits with one of these while it cannot tell if a pool is well.
IN_DOUBT = ("not-live", "partial", "unknown", "unsettled", "new-finding", UNDONE, STEP_STALLED)

# Codes that both the preview and a running campaign use.
UNVERIFIED = "unverified"
UNHEALTHY = "unhealthy"
NO_WAVE = "no-wave"
DELETED = "deleted"
NOT_CHECKED = "not-checked"
NO_CHANGE = "no-change"
NOTHING_TO_DO = "nothing-to-do"
AGE_UNKNOWN = "age-unknown"
OVER_CAP = "over-cap"
LARGER_THAN_CAP = "larger-than-cap"
NO_BOUNDS = "no-bounds"
VALUE_UNKNOWN = "value-unknown"
BY_HAND = "skipped-by-hand"
CONTROL_PLANE_SKIPPED = "control-plane-skipped"
# A control plane that is skipped with one of these already has the minor version, so its pools may go on.
LETS_POOLS_FOLLOW = (NO_CHANGE, "provider-ignores")
# A target that is skipped with one of these had nothing to change.
NEEDS_NO_CHANGE = (NO_CHANGE, NO_BOUNDS)


def lacks_the_change(state: str, code: str) -> bool:
    """Whether a step, or a target that the preview left out, has been passed over with work to do."""
    return state == StepState.ROLLED_BACK or (state == StepState.SKIPPED and code not in NEEDS_NO_CHANGE)
