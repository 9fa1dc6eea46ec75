"""When each step should start and end, with the waves' concurrency, soaks and windows. Pure."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from pools.campaigns.intent import Wave
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import OVER, UNDER_WAY, StepState

# A step that has outrun its estimate is assumed to need this share of it again.
OVERRUN = 0.1


def forecast_stages(
    waves: Sequence[Wave],
    steps: Sequence[CampaignStep],
    now: datetime,
    *,
    soaked_stage: int = -1,
    soak_until: datetime | None = None,
    rollout_ends: Mapping[int, datetime] | None = None,
) -> dict[int, datetime] | None:
    """When each unfinished stage ends, its soak included. None if a window never opens again.

    It leaves out waits for people. `rollout_ends` has the running steps' own forecasts, by number.
    """
    pace, clock, ends = _pace(steps), now, {}
    for stage, grouped in groupby(steps, key=lambda step: step.stage):
        if stage <= soaked_stage:
            continue
        members = list(grouped)
        wave = waves[members[0].wave - 1]
        done = _work(wave, members, clock, pace, rollout_ends or {})
        if done is None:
            return None
        soaks = any(step.started_at or step.state not in OVER for step in members)
        clock = max(done, soak_until) if soak_until else done + timedelta(seconds=wave.soak_seconds * soaks)
        ends[stage], soak_until = clock, None
    return ends


def _pace(steps: Sequence[CampaignStep]) -> float:
    """How long the finished steps took, as a multiple of their estimates."""
    took = expected = 0.0
    for step in steps:
        began = step.arrived_at or step.started_at
        if step.state == StepState.SUCCEEDED and began and step.finished_at and step.seconds:
            took += (step.finished_at - began).total_seconds()
            expected += step.seconds
    return took / expected if expected else 1.0


def _work(
    wave: Wave, steps: list[CampaignStep], clock: datetime, pace: float, rollout_ends: Mapping[int, datetime]
) -> datetime | None:
    running: dict[CampaignStep, datetime] = {}
    for step in steps:
        if step.state in UNDER_WAY or (step.still_rolling and step.state in OVER):
            length = timedelta(seconds=step.seconds * pace)
            began = (
                step.state in (StepState.RUNNING, StepState.SKIPPED) and (step.arrived_at or step.started_at)
            ) or clock
            own = rollout_ends.get(step.number)
            running[step] = max(own, clock) if own else max(began + length, clock + length * OVERRUN)
    waiting = [step for step in steps if step.state not in (*UNDER_WAY, *OVER)]
    while waiting:
        running = {step: end for step, end in running.items() if end > clock}
        ready = _first_ready(waiting, list(running)) if len(running) < wave.concurrency else None
        if ready is None:
            clock = min(running.values())
            continue
        opens = wave.window.next_open(clock) if wave.window else clock
        if opens is None:
            return None
        if opens == clock:
            waiting.remove(ready)
            running[ready] = clock + timedelta(seconds=ready.seconds * pace)
        clock = opens
    return max([clock, *running.values()])


def _first_ready(waiting: list[CampaignStep], running: list[CampaignStep]) -> CampaignStep | None:
    for index, step in enumerate(waiting):
        if not any(step.follows(other) for other in (*running, *waiting[:index])):
            return step
    return None
