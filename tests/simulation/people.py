"""People on call, who read Problems and acknowledge what they see. What they saw is kept for the checks."""

from typing import NamedTuple

from tests.simulation.clock import HOUR, MINUTE, written
from tests.simulation.incidents import BRIEF, LONG, MEDIUM, SHORT, some_time

NAMESPACES = ("", "", "shop", "ml")


class Reading(NamedTuple):
    at: float
    problems: list


class Consent(NamedTuple):
    """An acknowledgement or a silence of one fault, as the person saw it. A withdrawal ends as it begins."""

    fault: dict
    read_at: float
    at: float
    until: float | None


class People:
    def __init__(self, stage):
        self._stage, self._chance, self._dashboard = stage, stage.chance, stage.dashboard
        self._after = stage.clock.after
        self._notes = 0
        self.consents = []
        self.present = []  # readings of what is open now
        self.past = []  # first readings of past moments

    def look_back(self):
        stage = self._stage
        if stage.live and stage.writable:
            moment = max(
                stage.clock.now - self._chance.choice((0, 0, self._chance.uniform(0, 10 * MINUTE))), 0
            )
            stage.save()
            self.past.append(Reading(moment, self._dashboard.open_problems(at=moment)))

    def respond(self):
        """Reads a problem, and sends the form a little later, when more may have gone wrong."""
        namespace = self._chance.choice(NAMESPACES)
        if problems := self._read(namespace):
            problem, read_at = self._chance.choice(problems), self._stage.clock.now
            silence = self._chance.choice((None, some_time(self._chance, SHORT, MEDIUM, LONG)))
            delay = self._chance.choice((0, some_time(self._chance, BRIEF, SHORT)))
            until = silence and read_at + delay + silence
            self._after(delay, self._acknowledge, problem, namespace, until, read_at)

    def _acknowledge(self, shown, namespace, until, read_at):
        stage = self._stage
        if not stage.writable or (until and until < stage.clock.now + 1):
            return
        stage.save()
        self._notes += 1
        if not self._dashboard.acknowledge(shown, namespace, f"Note {self._notes}", until):
            return
        self.consents += [Consent(fault, read_at, stage.clock.now, until) for fault in shown["faults"]]
        self._tell(shown, f"silenced until {written(until)}" if until else "acknowledged")
        if until:
            self._after(until - stage.clock.now, stage.expect_news)
        later = self._chance.choice((self._change_note, self._withdraw, self._check, self._check))
        self._after(min(some_time(self._chance), HOUR), later, shown["id"], namespace)

    def _change_note(self, problem_id, namespace):
        if problem := self._check(problem_id, namespace):
            self._acknowledge(problem, namespace, None, self._stage.clock.now)

    def _withdraw(self, problem_id, namespace):
        if problem := self._check(problem_id, namespace):
            now = self._stage.clock.now
            self._dashboard.withdraw(problem_id, namespace)
            self.consents += [Consent(fault, now, now, now) for fault in problem["faults"]]
            self._tell(problem, "no longer acknowledged")
            self._stage.expect_news()

    def _check(self, problem_id, namespace):
        return next((each for each in self._read(namespace) if each["id"] == problem_id), None)

    def _read(self, namespace):
        if not self._stage.writable:
            return []
        self._stage.save()
        problems = self._dashboard.open_problems(namespace=namespace)
        self.present.append(Reading(self._stage.clock.now, problems))
        return problems

    def _tell(self, problem, what):
        for pool in self._stage.fleet.pools:
            if names := [
                each["machine"] or pool.name for each in problem["faults"] if each["name"] == pool.name
            ]:
                self._stage.tell(f"{', '.join(names)}: {what}", pool)
