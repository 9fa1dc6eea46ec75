"""People who run campaigns: they confirm, pause, skip, and deal with each halt. What they did is kept."""

from dataclasses import dataclass, field

from capi_dashboard.demo.objects import get, name
from tests.simulation.acting.fleet import images_of
from tests.simulation.acting.operators import NEXT_MINOR, PATCHES
from tests.simulation.clock import date_of
from tests.simulation.incidents import BRIEF, LONG, MEDIUM, SHORT, some_time
from tests.simulation.spans import Spans

MOST_HALTS = 3
OVER = ("succeeded", "cancelled")


@dataclass
class Run:
    """One confirmed campaign. `preview` and `shown` are the API's answers."""

    change: dict
    preview: dict
    previewed_at: float
    shown: dict
    stopped: Spans = field(default_factory=Spans)  # by a person
    skipped: dict = field(default_factory=dict)  # when, by the step's number
    actions: dict = field(default_factory=dict)  # the step's number, by the action's ID
    halts: int = 0
    attended: bool = False

    @property
    def path(self):
        return f"campaigns/{self.preview['id']}"


class Campaigners:
    def __init__(self, stage, operators):
        self._stage, self._chance, self._fleet, self._operators = stage, stage.chance, stage.fleet, operators
        self._after, self.runs = stage.clock.after, []
        stage.watchers.append(self._look)

    def versions(self, pool):
        version = self._chance.choice((*PATCHES, NEXT_MINOR))
        self._start(pool, {"versions": [version, f"{version}+rke2r1"]})

    def rollout(self, pool):
        self._start(pool, {"rollout": True})

    def images(self, pool):
        new = self._chance.choice((1, 2))
        self._start(
            pool, {"set": {"image": {images_of(each)[0]: images_of(each)[new] for each in self._fleet.pools}}}
        )

    def bounds(self, pool):
        until = date_of(round(self._stage.clock.now + some_time(self._chance, MEDIUM, LONG)))
        self._start(pool, {"bounds": {"min": 1, "max": 16, "until": until.isoformat()}})

    def replace(self, pool):
        near = (
            each for each in self._fleet.pools if each.cluster == pool.cluster or self._chance.random() < 0.3
        )
        if names := [name(machine) for each in near for machine in self._fleet.machines(each)]:
            chosen = self._chance.sample(names, min(self._chance.randint(2, 5), len(names)))
            self._start(pool, {"replace": chosen, "per_pool": self._chance.randint(1, 2)})

    def _start(self, pool, change):
        chance = self._chance
        selectors = chance.choice(([f"team={pool.team}"], [f"team={pool.team}", ""], [""]))
        waves = [
            {"selector": each, "concurrency": chance.randint(1, 3), "soak_seconds": chance.choice((0, 120))}
            for each in selectors
        ]
        self.start(change, waves, delay=some_time(chance, BRIEF, SHORT), meddles=chance.randint(0, 2))

    def start(self, change, waves=({"selector": ""},), delay=0, meddles=0):
        """It is confirmed after the delay, and later paused or skipped in as many times as `meddles`."""
        person = self._chance.choice(self._operators.people)
        self._stage.save()
        preview = person.post("campaigns", name="A campaign", change=change, waves=waves)
        if preview.get("allowed"):
            run = Run(change, preview, self._stage.clock.now, preview)
            self._stage.expect_work()  # Its checks may or may not be done by then.
            self._after(delay, self._confirm, person, run, meddles)
        else:
            self._stage.tell(f"{person.name} cannot start a campaign for {change}")

    def _confirm(self, person, run, meddles):
        reply = person.confirm("campaigns", run.preview, person.get(run.path)["to_acknowledge"])
        self._stage.tell(
            f"{person.name} confirms a campaign for {run.change}: {get(reply, 'error.message', 'accepted')}"
        )
        if "error" not in reply:
            self.runs.append(run)
            self._stage.expect_work()
            for act in self._chance.choices((self._pause, self._skip_any), k=meddles):
                self._after(some_time(self._chance, BRIEF, SHORT, MEDIUM, MEDIUM), act, run)

    def _look(self):
        for run in self.runs:
            if run.shown["state"] not in OVER:
                self._read(run)
                if run.shown["state"] == "halted" and not run.attended:
                    run.attended, run.halts = True, run.halts + 1
                    wait = some_time(self._chance, *((SHORT, MEDIUM) if run.halts == 1 else (MEDIUM, LONG)))
                    self._after(wait, self._attend, run)

    def _read(self, run):
        before, run.shown = run.shown, self._operators.people[0].get(run.path)
        run.actions |= {each["action_id"]: each["number"] for each in run.shown["steps"] if each["action_id"]}
        if run.shown["state"] != before["state"] and run.shown["state"] in ("halted", "succeeded"):
            self._stage.tell(f"  The campaign is {run.shown['state']}: {run.shown['cause']}")

    def _attend(self, run):
        run.attended = False
        self._read(run)
        step = next((each for each in run.shown["steps"] if each["number"] == run.shown["cause_step"]), None)
        choice = self._chance.choice(("resume", "resume", "skip", "roll back")) if step else "resume"
        if run.shown["state"] != "halted":
            return
        if run.halts > MOST_HALTS:
            self.control(run, "cancel")
        elif choice == "resume":
            self._resume(run)
        elif choice == "skip":
            self.control(run, "skip", step=step["number"])
        else:
            for pool in pools_of(self._fleet, step)[:1]:
                self._operators.rollback(pool)
            run.attended = True
            self._after(some_time(self._chance, SHORT, MEDIUM), self._attend, run)

    def _pause(self, run):
        if self.control(run, "pause"):
            self._after(some_time(self._chance, SHORT, MEDIUM), self._resume, run)

    def _resume(self, run):
        self._read(run)
        if not self.control(run, "resume", acknowledge=run.shown["to_acknowledge"]):
            self._stop_if_stuck(run)

    def _stop_if_stuck(self, run):
        if run.shown["state"] == "paused":
            self.control(run, "cancel")

    def _skip_any(self, run):
        self._read(run)
        if steps := [each for each in run.shown["steps"] if each["state"] in ("pending", "running")]:
            self.control(run, "skip", step=self._chance.choice(steps)["number"])

    def control(self, run, verb, **body):
        person, now = self._chance.choice(self._operators.people), self._stage.clock.now
        reply = person.post(f"{run.path}/{verb}", reason="A story", **body)
        self._stage.tell(
            f"{person.name} asks to {verb} the campaign {body}: {get(reply, 'error.message', 'done')}"
        )
        self._stage.expect_work()
        self._look()
        if "error" in reply:
            return False
        if verb == "skip":
            run.skipped.setdefault(body["step"], now)
        else:
            run.stopped.switch(now, verb != "resume")
        return True


def pools_of(fleet, step):
    """A step is of one pool, or of a whole topology."""
    whole = step["kind"] == "cluster"
    return [each for each in fleet.pools if (each.cluster if whole else each.name) == step["name"]]
