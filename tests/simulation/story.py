"""Plays one seed, and says what went wrong in it."""

import random
from typing import NamedTuple

from tests.simulation import dashboard
from tests.simulation.aws_incidents import AwsIncidents
from tests.simulation.checks import broken_promises
from tests.simulation.clock import HOUR, MINUTE, written
from tests.simulation.incidents import BRIEF, LONG, MEDIUM, SHORT, Incidents, some_time
from tests.simulation.people import People
from tests.simulation.stage import Stage
from tests.support.timeline import without_redis

FAULTS = {
    Incidents.death: 6,
    Incidents.deaths_in_one_pool: 4,
    Incidents.repeated_death: 2,
    Incidents.mass_failure: 2,
    Incidents.quota_error: 2,
    Incidents.scale: 2,
    Incidents.pool_deletion: 0.5,
}
ON_AWS = {
    AwsIncidents.refresh: 3,
    AwsIncidents.new_image: 2,
    AwsIncidents.scale: 3,
    AwsIncidents.replacement: 2,
    AwsIncidents.idle_edit: 1,
    AwsIncidents.denial: 1.5,
    AwsIncidents.refusal: 1.5,
}
OUTAGES = (Incidents.restart, Incidents.no_worker, Incidents.stale, Incidents.full_disk)
SHOWN_FAILURES, SHOWN_LINES = 3, 30


class Length(NamedTuple):
    """Incidents come in spells, minutes apart, with quiet hours between the spells."""

    spells: int
    incidents: int
    option: str = ""  # that plays it from the command line


DAYS, ONE_SPELL = Length(spells=6, incidents=4, option=" --days"), Length(spells=1, incidents=5)


class Outcome(NamedTuple):
    seed: int
    length: Length
    stage: Stage
    failures: list

    @property
    def title(self):
        return f"Seed {self.seed}{self.length.option} ({self.stage.api_version})"

    def report(self):
        """The first failures, and what led up to the first of them."""
        first = self.failures[0]
        lines = [f"{self.title} fails, first with:"]
        lines += [
            f"  {written(each.at)}  {each.check}: {each.text}" for each in self.failures[:SHOWN_FAILURES]
        ]
        return "\n".join([*lines, "The story so far:", *self.story(first.pools, first.at)[-SHOWN_LINES:]])

    def story(self, pools=None, until=float("inf")):
        lines = list(self.stage.story)
        for message in self.stage.dashboard.messages:
            for fault in message.faults:
                about = f"{fault['machine'] or fault['name']} {fault['code']} {fault['level']}"
                lines.append(
                    (
                        message.at,
                        fault["name"],
                        f"  {message.route} <- {message.event} {message.problem[:4]}: {about}",
                    )
                )
        return [
            f"  {written(at)}  {text}"
            for at, pool, text in sorted(lines, key=lambda each: each[0])
            if at <= until and (pools is None or pool in ("", *pools))
        ]


def play(seed, length, script=None):
    """A script is called with the Stage, to add acts of its own."""
    with dashboard.installed(), without_redis():
        stage = Stage(seed)
        people = People(stage)
        starts = _plan(stage, Incidents(stage), people, length)
        # With a generator of their own, these leave the seed's other incidents as they are.
        _plan_on_aws(stage, random.Random(f"aws {seed}"), starts)
        if script:
            script(stage)
        try:
            stage.play()
            stage.let_alarms_pass()
            stage.save()
            return Outcome(seed, length, stage, broken_promises(stage, people))
        except Exception as error:
            so_far = Outcome(seed, length, stage, [])
            error.add_note("\n".join([so_far.title, *so_far.story()[-SHOWN_LINES:]]))
            raise


def _plan(stage, incidents, people, length):
    """Returns when each spell starts."""
    chance, after, time, starts = stage.chance, stage.clock.after, MINUTE, []
    for spell in range(length.spells):
        time += chance.uniform(2 * HOUR, 18 * HOUR) if spell else 0
        starts.append(time)
        for incident in chance.choices(list(FAULTS), list(FAULTS.values()), k=length.incidents):
            time += some_time(chance, BRIEF, SHORT, MEDIUM, MEDIUM)
            after(time, incident, incidents)
            after(time + some_time(chance, BRIEF, SHORT), people.look_back)
            if chance.random() < 0.6:
                after(time + some_time(chance, BRIEF, SHORT, MEDIUM), people.respond)
            if chance.random() < 0.4:
                delay = some_time(chance, BRIEF, SHORT, MEDIUM) - 40
                after(time + delay, chance.choice(OUTAGES), incidents)
    return starts


def _plan_on_aws(stage, chance, starts):
    incidents = AwsIncidents(stage, chance)
    for time in starts:
        for incident in chance.choices(list(ON_AWS), list(ON_AWS.values()), k=chance.randint(1, 2)):
            time += some_time(chance, SHORT, MEDIUM, LONG)
            stage.clock.after(time, incident, incidents)
