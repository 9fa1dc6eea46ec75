"""Warns of each wave that has no step to run, because its soak and its approval go with it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from pools.access.selector import LabelSelector, LabelTest
from pools.actions.planning.plan import Guard
from pools.campaigns.intent import Intent
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import NO_WAVE
from pools.fleet.contents import Fleet
from pools.fleet.selector import parse_selector
from pools.status.wording import counted, duration, listed
from topology.records import Machine

_GOES_WITH_CLUSTER = "what it selects goes with its cluster or its control plane, in another wave"

_Labels = dict[str, str]


class _Target(NamedTuple):
    step: CampaignStep
    labels: list[_Labels]  # of each thing in the step that a wave can select


def empty_wave_guards(
    intent: Intent,
    steps: Sequence[CampaignStep],
    fleet: Fleet,
    machines: Iterable[Machine],
    gated: Collection[int],
) -> Iterator[Guard]:
    """`fleet` is the caller's scope. `gated` has the waves that need approval without asking for it."""
    running = {step.wave for step in steps if not step.left_out}
    if len(running) == len(intent.waves):
        return
    # Only a replacement's waves select by a machine's own labels.
    own_labels = {each.uid: each.meta.labels for each in machines} if intent.change.replace else {}
    waves = _Waves(intent, _targets(steps, fleet, own_labels), fleet, gated)
    for number in range(1, len(intent.waves) + 1):
        if number not in running and (message := waves.explain(number)):
            yield Guard("empty-wave", "warn", message)


def _targets(steps: Sequence[CampaignStep], fleet: Fleet, machines: dict[str, _Labels]) -> list[_Target]:
    pools = {(row.management, row.summary.key): row.labels for row in fleet.pools}
    clusters = {row.cluster_id: row.summary.labels for row in fleet.clusters}
    targets = []
    for step in steps:
        labels = [pools.get((step.management, key), {}) for key in step.pool_keys]
        if machines:
            labels = [pool | machines.get(uid, {}) for pool in labels for uid in step.machines]
        elif step.kind == "cluster":
            labels.append(clusters.get(step.cluster_id, {}))
        targets.append(_Target(step, labels))
    return targets


class _Waves:
    def __init__(self, intent: Intent, targets: list[_Target], fleet: Fleet, gated: Collection[int]) -> None:
        self._intent, self._targets, self._gated = intent, targets, gated
        self._selectors = {n: parse_selector(wave.selector) for n, wave in enumerate(intent.waves, 1)}
        self._running = [each.step for each in targets if not each.step.left_out]
        self._in_scope = [row.summary.labels for row in fleet.clusters] + [row.labels for row in fleet.pools]
        self._in_scope += [labels for each in targets for labels in each.labels]
        self._values: dict[str, set[str]] = defaultdict(set)
        for labels in self._in_scope:
            for key, value in labels.items():
                self._values[key].add(value)

    def explain(self, number: int) -> str:
        """Empty where `nothing-to-do` or `other-wave` already says all that there is to say."""
        selector = self._selectors[number]
        placed = [each for each in self._targets if each.step.code != NO_WAVE]
        skipped = [each.step for each in placed if each.step.wave == number]
        taken = [] if skipped else [each for each in placed if any(map(selector.matches, each.labels))]
        hint = ""
        if skipped:
            codes = [code for code, _ in Counter(step.code for step in skipped).most_common()]
            cause = f"all its targets are skipped ({listed(codes)})"
        elif taken:
            cause, hint = self._taken(number, taken)
        elif not any(map(selector.matches, self._in_scope)):
            cause, hint = "its selector matches nothing that you can see", self._hint(selector)
        elif self._intent.change.replace:
            cause = "its selector matches none of the chosen machines"
        elif self._intent.change.set:
            cause = "nothing that it selects has an old value"
        elif self._intent.clusters:
            cause = "its selector matches nothing in the listed clusters"
        else:
            cause = "what its selector matches has no pool to change"
        if not (self._running or hint):
            return ""
        moved = [each.step for each in taken if not each.step.left_out]
        wave = self._intent.waves[number - 1]
        told = all(any(guard.code == "other-wave" for guard in step.guards) for step in moved)
        if cause == _GOES_WITH_CLUSTER and moved and told and not (wave.soak_seconds or wave.canary):
            return ""
        effect = self._moved(number, moved) if moved else self._next_in_line(number)
        return " ".join(filter(None, [f"Wave {self._title(number)} has no steps: {cause}.", hint, effect]))

    def _taken(self, number: int, taken: list[_Target]) -> tuple[str, str]:
        """The cause and a hint, when the steps for what the wave selects are in other waves."""
        selected = [
            labels for each in taken for labels in each.labels if self._selectors[number].matches(labels)
        ]
        firsts = {
            next(n for n, each in self._selectors.items() if each.matches(labels)) for labels in selected
        }
        if number in firsts:
            return _GOES_WITH_CLUSTER, ""
        earlier = sorted(firsts)
        hints = (
            self._hint(self._selectors[each])
            if self._selectors[each]
            else f"Wave {each} has no selector, so it belongs last."
            for each in earlier
        )
        takes = "wave {} takes" if len(earlier) == 1 else "waves {} take"
        titles = listed([self._title(each) for each in earlier])
        return f"{takes.format(titles)} all that it selects first", " ".join(filter(None, hints))

    def _moved(self, number: int, steps: list[CampaignStep]) -> str:
        waves = sorted({step.wave for step in steps})
        where = f"wave{'s' * (len(waves) > 1)} {listed([str(each) for each in waves])}"
        first = "first, " if waves == [min(step.wave for step in self._running)] else ""
        without = self._without(number, waves, approval_follows=not self._unapproved(waves))
        return f"So {_clusters(steps)} would now go {first}in {where}{without}."

    def _next_in_line(self, number: int) -> str:
        if not self._running:
            return ""
        waves = {step.wave for step in self._running}
        before = max((each for each in waves if each < number), default=0)
        after = min((each for each in waves if each > number), default=0)
        if not after:
            return f"The campaign would end after wave {before}{self._without(number, [])}."
        clusters = _clusters(step for step in self._running if step.wave == after)
        when = f"straight after wave {before}" if before else "first"
        return (
            f"Wave {self._title(after)} would now go {when}, with {clusters}{self._without(number, [after])}."
        )

    def _without(self, number: int, instead: list[int], *, approval_follows: bool = False) -> str:
        """What is lost with the wave, and whether the waves that go in its place have an approval."""
        wave = self._intent.waves[number - 1]
        safeguards = {
            f"soak of {duration(wave.soak_seconds)}": wave.soak_seconds,
            counted(wave.canary, "canary cluster"): wave.canary,
            "approval": wave.approval and not approval_follows,
        }
        lost = listed([name for name, present in safeguards.items() if present])
        return ", unapproved" * self._unapproved(instead) + f", without wave {number}'s {lost}" * bool(lost)

    def _unapproved(self, numbers: list[int]) -> bool:
        return any(not self._intent.waves[each - 1].approval and each not in self._gated for each in numbers)

    def _title(self, number: int) -> str:
        wave = self._intent.waves[number - 1]
        name = f" “{wave.name}”" if wave.name else ""
        return f"{number}{name} ({wave.selector or 'everything else'})"

    def _hint(self, selector: LabelSelector) -> str:
        return " ".join(filter(None, map(self._hint_for, selector.tests)))

    def _hint_for(self, test: LabelTest) -> str:
        """Empty unless the test names a label or a value that nothing in scope has."""
        key, values = test.key, test.values
        if key not in self._values:
            holders = [each for each, known in self._values.items() if known & set(values)]
            key = (
                _nearest(key, holders)
                or _nearest(key, self._values)
                or (holders[0] if len(holders) == 1 else "")
            )
            if not key:
                return f"Nothing has the label {test.key}."
        known = self._values[key]
        if test.operator in ("In", "NotIn"):
            values = tuple(_nearest(each, known) or each for each in values)
        if (meant := LabelTest(key, test.operator, values)) != test:
            return f"Did you mean {_written(meant)}?"
        if test.operator == "In" and known.isdisjoint(values):
            return f"The label {key} has only {listed([each or '“”' for each in sorted(known)], 8)}."
        return ""


def _nearest(typed: str, known: Collection[str]) -> str:
    """The same in another case, with a slip of a letter or two, or shortened as env is from environment."""
    if typed in known:
        return typed
    lowered, by_lower = typed.lower(), {each.lower(): each for each in sorted(known)}
    if close := get_close_matches(lowered, by_lower, 1, 0.65):
        return by_lower[close[0]]
    name = lowered.rpartition("/")[2]
    for lower, each in by_lower.items():
        short, long = sorted((name, lower.rpartition("/")[2]), key=len)
        if len(short) > 1 and (long.startswith(short) or sorted(short) == sorted(long)):
            return each
    return ""


def _written(test: LabelTest) -> str:
    key, values = test.key, ",".join(test.values)
    several = len(test.values) > 1
    return {
        "In": f"{key} in ({values})" if several else f"{key}={values}",
        "NotIn": f"{key} notin ({values})" if several else f"{key}!={values}",
        "Exists": key,
        "DoesNotExist": f"!{key}",
        "Gt": f"{key}>{values}",
        "Lt": f"{key}<{values}",
    }[test.operator]


def _clusters(steps: Iterable[CampaignStep]) -> str:
    names = [name for _, _, name in dict.fromkeys(step.cluster_id for step in steps)]
    return f"{'the cluster' if len(names) == 1 else 'the clusters'} {listed(names, 5)}"
