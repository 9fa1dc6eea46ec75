import pytest

from capi_dashboard.demo.objects import name, put
from pools.actions.planning import outcomes
from pools.actions.planning.plan import ActionOutcome
from tests.simulation.acting.story import play
from tests.simulation.clock import MINUTE


class Scene:
    """What a script has to hand, in a story about one pool."""

    def __init__(self, pool, stage, faults, operators, campaigners):
        self.stage, self.faults, self.operators, self.campaigners = stage, faults, operators, campaigners
        self.pool = next(each for each in stage.fleet.pools if each.name.startswith(pool))
        self.machines = sorted(map(name, stage.fleet.machines(self.pool)))

    def set(self, path, value):
        with self.stage.world_to_change(self.pool).edit(self.stage.fleet.find(self.pool)) as edited:
            put(edited, path, value)

    def at(self, minutes, act, *arguments):
        self.stage.clock.after(minutes * MINUTE, act, *arguments)

    def act(self, minutes, verb, *machines, **params):
        self.at(minutes, lambda: self.operators.act(verb, self.pool, machines, tries=1, delay=0, **params))


@pytest.fixture
def of_changes():
    return False


@pytest.fixture
def played(redis_url, of_changes):
    def played(script, pool):
        return play(
            0, redis_url, lambda *cast: script(Scene(pool, *cast)), [pool.partition("-")[0]], of_changes
        )

    return played


@pytest.fixture
def only_failure(played, monkeypatch):
    """Plays a script with the product as it is, and then with a fault in it. Gives what that breaks."""

    def only_failure(script, pool, *fault):
        sound = played(script, pool)
        assert sound.stage.deeds
        assert not sound.failures, sound.report()
        monkeypatch.setattr(*fault)
        (failure,) = played(script, pool).failures
        return failure

    return only_failure


@pytest.fixture
def succeed_at_once(monkeypatch):
    def succeed_at_once():
        monkeypatch.setattr(outcomes, "judge", lambda *_, **__: ActionOutcome("succeeded", "Done."))
        monkeypatch.setattr(outcomes, "_still_there", lambda *_: [])

    return succeed_at_once
