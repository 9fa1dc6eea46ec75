"""What confirming a campaign agrees to beyond its steps: its start, and its later runs. Pure."""

import math
from collections.abc import Iterator
from datetime import timedelta

from pools.campaigns.intent import Intent
from pools.status.wording import counted, duration

_DAY = timedelta(days=1)


def schedule_sentence(intent: Intent) -> str:
    assert intent.repeat
    days, cap = intent.change.older_than_days, counted(intent.repeat.max_machines, "machine")
    pools = f"the pools that have a machine over {_long(days * _DAY)} old" if days else "its pools"
    return f"Runs {intent.repeat.in_words}. Rolls {pools}, up to {cap} in a run."


def repeat_terms(intent: Intent, owner: str, machines: int) -> Iterator[str]:
    """`machines` counts those of every pool that it covers, due or not."""
    if not (repeat := intent.repeat):
        return
    yield f"It runs again {repeat.in_words}, until someone stops the schedule. Nobody confirms those runs."
    yield (
        f"Each is planned afresh under the role that {owner} has then, and takes whatever pools match by "
        f"then. It replaces at most {counted(repeat.max_machines, 'machine')}, the oldest pools first."
    )
    yield "Warnings that are accepted now cover this run only. In a later run, any warning holds its step."
    yield "No run starts while the last is open. After an outage one starts late, unless a window holds it."
    yield from age_limit(intent, machines)


def age_limit(intent: Intent, machines: int = 0) -> Iterator[str]:
    """A machine that is just too young for one run goes on ageing until the next."""
    assert intent.repeat
    gap, cap, days = intent.repeat.longest_gap, intent.repeat.max_machines, intent.change.older_than_days
    oldest = (days or 0) * _DAY + gap
    yield (
        f"Runs are up to {_long(gap)} apart, so a machine can be {_long(oldest)} old when its run starts, "
        "and older if a run is missed or leaves its pool out."
    )
    if machines and days and (enough := math.floor(days - gap / _DAY - 1)) > 0:
        yield (
            f"If the aim is no machine older than {_long(days * _DAY)}, take pools at "
            f"{counted(enough, 'day')} instead. That leaves a day for the run itself."
        )
    if (runs := math.ceil(machines / cap)) > 1 and runs * gap > oldest:
        yield (
            f"The cap cannot keep up: {counted(machines, 'machine')} take at least {counted(runs, 'run')}, "
            f"or up to {_long(runs * gap)}."
        )


def _long(time: timedelta) -> str:
    """Rounded up, since it is a limit."""
    return counted(math.ceil(time / _DAY), "day") if time >= _DAY else duration(time.total_seconds())
