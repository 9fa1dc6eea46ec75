"""Reads one route's messages. Each must be true, be news, and be meant for that route."""

from dataclasses import dataclass, field
from math import inf

from tests.simulation.checks.expected import subject_of
from tests.simulation.checks.failure import Failure
from tests.simulation.clock import time_of, written
from tests.simulation.truth import OTHER, Subject


@dataclass
class Telling:
    """A route's knowledge of one fault, from the message that names it until the one that names its end."""

    id: str
    subject: Subject
    opened_at: float
    problem: str
    at: float
    failed_at: list = field(default_factory=list)  # each time that it was told as failed
    ended_at: float = inf
    level: str = ""  # as it was last told


class Listener:
    def __init__(self, expected, quiet, route, messages):
        self._expected, self._quiet, self.route = expected, quiet, route
        self._current = {}  # by fault
        self.tellings, self.failures = [], []
        self.open_problems = {}  # the message that opened each
        for message in messages:
            if message.route == route.name:
                self._hear(message)

    def _hear(self, message):
        hear = self._hear_news if message.event in ("opened", "worsened") else self._hear_end
        for fault in message.faults:
            for check, text in hear(message, fault, subject_of(fault)):
                self._fail(message, check, f"{subject_of(fault)} {text}")

        # A pager keeps an incident for each problem, from its `opened` until its `closed`.
        if (message.event == "opened") == (message.problem in self.open_problems) or not message.faults:
            self._fail(message, "out of turn", f"{message.problem[:4]} cannot be {message.event} now")
        if message.event == "opened":
            self.open_problems[message.problem] = message
        elif message.event == "closed":
            self.open_problems.pop(message.problem, None)
            for each in self._current.values():
                if each.problem == message.problem:
                    self._fail(message, "false end", f"{each.subject} is left out of its problem's end")

    def _fail(self, message, check, text):
        pools = tuple(each["name"] for each in message.faults)
        self.failures.append(Failure(message.at, check, f"{self.route.name}: {text}", pools))

    def _hear_news(self, message, fault, subject):
        expected, at, failed = self._expected, message.at, fault["level"] == "failed"
        pool, may_fail = expected.pools.get(subject.pool), expected.maybe_failed[subject.pool]
        if not (pool and self.route.covers(pool)) or (self.route.level == "failed" and not failed):
            yield "wrong route", "is not for this route"
        # A route that was told that a fault is over must hear that it is back, acknowledged or not.
        corrects = fault["id"] not in self._current and any(each.id == fault["id"] for each in self.tellings)
        if at in self._quiet.sure[fault["id"]] and not corrects:
            yield "consent", "is told, though it is acknowledged"
        if failed and not may_fail.between(time_of(fault["opened_at"]), at):
            yield "false news", "is told as failed, and its pool has not failed"

        if told := self._current.get(fault["id"]):
            rose = not told.failed_at or any(told.failed_at[-1] < each <= at for each in may_fail.starts())
            now_sure = (told.level, fault["level"]) == ("unknown", "degraded")
            if not ((failed and rose) or now_sure):
                yield "told twice", f"was told at {written(told.at)} already"
        else:
            told = Telling(fault["id"], subject, time_of(fault["opened_at"]), message.problem, at)
            yield from self._is_new(told, fault["code"])
            self._current[told.id] = told
            self.tellings.append(told)
        told.failed_at += [at] * failed
        told.level = fault["level"]

    def _is_new(self, told, code):
        expected, subject = self._expected, told.subject
        earlier = [each for each in self.tellings if each.subject == subject]
        since = max([told.opened_at, *(each.ended_at for each in earlier if each.id == told.id)])
        if not expected.maybe[subject].between(since, told.at):
            yield "false news", f"is told, and has had no fault since {written(since)}"
        # Flapping is counted in the database, so after an outage it is found long after it began.
        late = code == "node-flapping" and expected.truth.no_database.between(told.opened_at, told.at)
        found_at = told.at if late else told.opened_at
        for each in earlier:
            apart = subject.sort == OTHER or expected.may_have_ended(
                subject, *sorted((each.opened_at, found_at))
            )
            if each.id != told.id and not apart:
                yield "told twice", f"is told as new, and is the fault that was told at {written(each.at)}"

    def _hear_end(self, message, fault, subject):
        expected, at, opened_at = self._expected, message.at, time_of(fault["opened_at"])
        if at in expected.sure[subject] and not expected.may_have_ended(subject, opened_at, at):
            yield "false end", "is told to be over, and is not"
        if told := self._current.pop(fault["id"], None):
            told.ended_at = at
            if told.problem != message.problem:
                yield "false end", "ends under another problem than it was told under"
        # A fault that was acknowledged before it was told can be the last of its problem.
        elif message.event != "closed" or not self._quiet.maybe[subject].between(opened_at, at):
            yield "false end", "is told to be over, and was not told or is over already"
