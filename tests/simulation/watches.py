"""The changes on their way to the dashboard. Each kind has its own watch, so kinds overtake each other."""

from collections import defaultdict, deque


class Watches:
    def __init__(self, chance):
        self._chance = chance
        self._known = defaultdict(dict)
        self._waiting = defaultdict(deque)

    def note(self, cluster, world):
        before = self._known[cluster]
        objects = (*world.everything(), *world.events.values())
        now = self._known[cluster] = {each["metadata"]["uid"]: each for each in objects}
        for uid, obj in now.items():
            if before.get(uid) is not obj and not _only_notes(before.get(uid), obj):
                self._waiting[obj["kind"]].append((obj, False))
        for uid, obj in before.items():
            if uid not in now:
                self._waiting[obj["kind"]].append((obj, True))

    def events(self):
        """Each is an object, and whether it is gone."""
        waiting, self._waiting = self._waiting, defaultdict(deque)
        # Unequal speeds let one kind fall far behind another.
        speeds = {kind: self._chance.choice((1, 5, 25)) for kind in sorted(waiting)}
        while speeds:
            (kind,) = self._chance.choices(list(speeds), list(speeds.values()))
            yield waiting[kind].popleft()
            if not waiting[kind]:
                del speeds[kind]

    def listing(self):
        """Everything as it is now, in place of the events that were missed."""
        self._waiting.clear()
        return [obj for objects in self._known.values() for obj in objects.values()]


def _only_notes(before, after):
    """The simulated AWS keeps its own state in annotations. The real one would have sent no event."""
    if not (before and after["kind"] == "AWSMachinePool"):
        return False
    one, other = (each | {"metadata": each["metadata"] | {"annotations": None}} for each in (before, after))
    return one == other
