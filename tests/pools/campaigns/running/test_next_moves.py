"""Random campaigns with random faults, played through the decision alone."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pools.campaigns.intent import Wave
from pools.campaigns.models import CampaignStep
from pools.campaigns.running.next_moves import CampaignFacts, Objection, StepChange, StepFacts, next_moves
from pools.campaigns.states import BY_HAND, CampaignState, StepState
from pools.campaigns.windows import StartWindow

CAMPAIGNS = 500
TICK = timedelta(minutes=50)
WINDOW = StartWindow("0 20 * * *", "0 8 * * *", "Europe/Berlin")
ENDED = ("succeeded", "skipped")
FAULTS = {
    "stale": Objection("doubt", "not-live", ""),
    "frozen": Objection("wait", "frozen", ""),
    "deleted": Objection("skip", "deleted", ""),
    "changed": Objection("hold", "changed", ""),
    "stalled": Objection("stall", "step-stalled", ""),
    "problem": Objection("halt", "new-problem", ""),
}


class Play:
    """The fleet, the people and the clock. Its checks use nothing of the decision's own."""

    def __init__(self, seed, seen):
        self.random, self.seen = random.Random(seed), seen
        pick = self.random.choice
        self.now = datetime(2026, pick([3, 10]), pick([24, 28]), pick(range(24)), tzinfo=UTC)
        waves = [
            Wave("", pick([1, 2, 3]), pick([0, 0, 7200]), window=pick([None, None, None, WINDOW]))
            for _ in range(pick([1, 2, 3]))
        ]
        rows = []
        for wave in range(1, len(waves) + 1):
            for cluster in range(pick([1, 2, 3])):
                canary = cluster == 0 and pick([True, False])
                for pool in ["control", *self.random.choices("ab", k=pick([0, 1, 2]))]:
                    place = {"cluster": f"{wave}-{cluster}", "uid": pool, "leads": pool == "control"}
                    rows.append(CampaignStep(number=len(rows) + 1, wave=wave, canary=canary, **place))
        self.rows = {row.number: row for row in rows}
        self.steps = {
            row.number: StepFacts(
                number=row.number,
                stage=row.stage,
                after=tuple(each.number for each in rows if row.follows(each)),
            )
            for row in rows
        }
        unapproved = frozenset(number for number in range(1, 4) if pick([True, False, False]))
        self.facts = CampaignFacts(
            state=CampaignState.WAITING,
            waves=waves,
            steps=[],
            upgrades=pick([True, False]),
            unapproved=unapproved,
        )
        self.ended_at, self.in_flight = {}, set()

    def chance(self, share):
        return self.random.random() < share

    def tick(self):
        self.now += TICK
        self.people_act()
        steps = [self.with_faults(step) for step in self.steps.values()]
        facts = replace(self.facts, steps=steps, sponsor_fault="Lost" if self.chance(0.01) else "")
        moves = next_moves(facts, self.now)
        for number, change in moves.changes.items():
            self.set(number, change.state, change.code)
        state = moves.campaign_change.state if moves.campaign_change else facts.state
        self.seen[moves.campaign_change and moves.campaign_change.code] += 1
        self.seen.update(change.code for change in moves.changes.values())
        self.check_halts(facts, state)
        for number in moves.start:
            assert state == "running"
            self.check_start(facts, number)
            self.in_flight.add(number)
            self.set(number, StepState.RUNNING)
            self.steps[number] = replace(self.steps[number], started_at=self.now)
        if state == "succeeded":
            self.check_clear_to_pass(facts, list(self.rows.values()))
        soak = {"soaked_stage": moves.soaked_stage, "soak_until": moves.soak_until}
        self.facts = replace(self.facts, state=state, looked_at=self.now, **soak)

    def set(self, number, state, code=""):
        self.steps[number] = replace(self.steps[number], state=state, code=code)
        if state in ENDED:
            self.ended_at[number] = self.now
            self.in_flight.discard(number)

    def people_act(self):
        facts = self.facts
        if facts.unapproved and self.chance(0.1):
            facts = replace(facts, unapproved=facts.unapproved - {min(facts.unapproved)})
        if facts.state in ("running", "waiting") and self.chance(0.02):
            facts = replace(facts, state=CampaignState.PAUSED)
        elif facts.state in ("paused", "halted") and self.chance(0.4):
            for step in list(self.steps.values()):
                if step.state in ("held", "failed"):
                    self.set(
                        step.number, *self.random.choice([[StepState.PENDING], [StepState.SKIPPED, BY_HAND]])
                    )
            facts = replace(facts, state=CampaignState.WAITING, cleared_at=self.now)
        self.facts = facts

    def with_faults(self, step):
        objections = (self.random.choice(list(FAULTS.values())),) if self.chance(0.04) else ()
        report = None
        if step.state == "running" and self.chance(0.6):
            report = StepChange(StepState.FAILED if self.chance(0.1) else StepState.SUCCEEDED)
        return replace(step, objections=objections, report=report)

    def check_halts(self, facts, state):
        failed = any(step.state in ("failed", "held") for step in self.steps.values())
        problem = any(step.started_at and FAULTS["problem"] in step.objections for step in facts.steps)
        if failed or problem or facts.sponsor_fault or facts.state == "halted":
            assert state == "halted"

    def check_start(self, facts, number):
        row = self.rows[number]
        wave = facts.waves[row.wave - 1]
        assert facts.state in ("running", "waiting")
        assert self.steps[number].state == "pending"
        assert row.wave not in facts.unapproved
        assert len(self.in_flight | {number}) <= wave.concurrency
        assert not wave.window or not 8 <= self.now.astimezone(ZoneInfo("Europe/Berlin")).hour < 20
        assert not {objection.code for objection in facts.steps[number - 1].objections} & {
            "not-live",
            "frozen",
            "deleted",
            "changed",
        }
        earlier = [
            each for each in self.rows.values() if (each.wave, not each.canary) < (row.wave, not row.canary)
        ]
        self.check_clear_to_pass(facts, earlier)
        for each in self.rows.values():
            if each.cluster == row.cluster and each.number < number and each.uid in ("control", row.uid):
                assert self.steps[each.number].state in (["succeeded"] if facts.upgrades else ENDED)
        self.seen["started"] += 1

    def check_clear_to_pass(self, facts, earlier):
        for each in earlier:
            step, soak = self.steps[each.number], facts.waves[each.wave - 1].soak_seconds
            assert step.state in ENDED
            assert not step.started_at or (self.now - self.ended_at[each.number]).total_seconds() >= soak
        for step in facts.steps:
            if step.started_at and self.steps[step.number].code != BY_HAND:
                assert FAULTS["stale"] not in step.objections
                assert FAULTS["stalled"] not in step.objections or self.steps[step.number].state in ENDED


def test_no_step_starts_out_of_turn_and_every_campaign_ends():
    seen = Counter()
    for seed in range(CAMPAIGNS):
        play = Play(seed, seen)
        for _ in range(1000):
            play.tick()
            if play.facts.state == "succeeded":
                break
        assert play.facts.state == "succeeded", seed
    causes = "approval window soak not-live frozen new-problem sponsor step-failed step-held step-stalled"
    assert [code for code in ("started", *causes.split()) if seen[code] < 20] == []


def test_time_without_live_data_does_not_count_as_soak():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    step = StepFacts(
        number=1, stage=1, state=StepState.SUCCEEDED, started_at=now, objections=(FAULTS["stale"],)
    )
    facts = CampaignFacts(
        state=CampaignState.WAITING,
        waves=[Wave("", soak_seconds=60)],
        steps=[step],
        soak_until=now,
        looked_at=now,
    )
    assert next_moves(facts, now + TICK).soak_until == now + TICK
