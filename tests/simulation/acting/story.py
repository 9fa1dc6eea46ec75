"""Plays one seed's actions, campaigns and faults."""

import contextlib

from tests.simulation.acting import product
from tests.simulation.acting.campaigners import Campaigners
from tests.simulation.acting.changers import Changers
from tests.simulation.acting.checks import broken_promises
from tests.simulation.acting.operators import Faults, Operators
from tests.simulation.acting.stage import ActingStage
from tests.simulation.clock import MINUTE
from tests.simulation.incidents import BRIEF, LONG, MEDIUM, SHORT, some_time
from tests.simulation.story import SHOWN_LINES, Length, Outcome

ACTS = {
    Operators.scale: 3,
    Operators.remove: 2,
    Operators.replace: 3,
    Operators.mark: 1,
    Operators.rollout: 3,
    Operators.upgrade: 2,
    Operators.two_at_once: 2,
    Operators.mark_and_shrink: 1,
    Operators.replace_without_quota: 2,
    Operators.upgrade_and_regret: 2,
}
CAMPAIGNS = (Campaigners.versions, Campaigners.versions, Campaigners.rollout, Campaigners.replace)
CHANGES = {
    Changers.change: 5,
    Changers.change_twice_at_once: 2,
    Changers.change_and_regret: 4,
    Changers.upgrade: 1,
    Changers.set_bounds: 2,
    Changers.bounds_and_another_edit: 3,
    Operators.scale: 1,
    Operators.replace: 1,
    Operators.rollout: 1,
}
CAMPAIGNS_OF_CHANGES = (Campaigners.images, Campaigners.images, Campaigners.bounds)
FAULTS = {
    Faults.death: 5,
    Faults.deaths_in_one_pool: 2,
    Faults.quota_error: 1,
    Faults.blocked_drain: 2,
    Faults.scale: 1,
    Faults.restart: 1,
    Faults.no_worker: 1,
    Faults.stale: 1,
}
ACTIONS = Length(spells=1, incidents=6, option=" --actions")


def play(seed, redis_url, script=None, clusters=None, of_changes=None):
    """A script replaces the seed's acts. It is called with the Stage, Faults, Operators and Campaigners.

    An odd seed is a story of changes: its pools pin their images, and the dashboard also crashes.
    """
    of_changes = seed % 2 == 1 if of_changes is None else of_changes
    with (
        product.installed(redis_url),
        product.connected(stage := ActingStage(seed, clusters, of_changes), seed),
        _noting(seed, stage),
    ):
        faults = Faults(stage)
        operators = Operators(stage, faults)
        campaigners = Campaigners(stage, operators)
        if script:
            script(stage, faults, operators, campaigners)
        else:
            _plan(stage, faults, operators, campaigners)
        stage.play()
        stage.deeds, stage.runs = stage.dashboard.deeds(), campaigners.runs
        _tell_the_rest(stage)
        return Outcome(seed, ACTIONS, stage, broken_promises(stage, stage.deeds, stage.runs))


@contextlib.contextmanager
def _noting(seed, stage):
    try:
        yield
    except Exception as error:
        so_far = Outcome(seed, ACTIONS, stage, [])
        error.add_note("\n".join([so_far.title, *so_far.story()[-SHOWN_LINES:]]))
        raise


def _plan(stage, faults, operators, campaigners):
    chance, after, time = stage.chance, stage.clock.after, 5 * MINUTE
    pools = stage.fleet.pools
    weights = [3 if each.kind == "MachineDeployment" else 1 if each.control_plane else 2 for each in pools]
    pool, campaign_turn = None, chance.randrange(2 * ACTIONS.incidents)

    acts, campaigns = (CHANGES, CAMPAIGNS_OF_CHANGES) if stage.of_changes else (ACTS, CAMPAIGNS)
    changers = Changers(stage, faults, operators)

    def fault_near(pool, fault):
        faults.aim_at(pool)
        fault(faults)

    for turn, act in enumerate(chance.choices(list(acts), list(acts.values()), k=ACTIONS.incidents)):
        if pool is None or chance.random() < 0.5:
            (pool,) = chance.choices(pools, weights)
        if turn == campaign_turn:
            after(time, chance.choice(campaigns), campaigners, pool)
        else:
            after(time, act, changers if act in vars(Changers).values() else operators, pool)
        if chance.random() < 0.5:
            (fault,) = chance.choices(list(FAULTS), list(FAULTS.values()))
            after(time + some_time(chance, BRIEF, SHORT, MEDIUM) - 2 * MINUTE, fault_near, pool, fault)
        time += some_time(chance, BRIEF, SHORT, MEDIUM, MEDIUM, MEDIUM, LONG)


def _tell_the_rest(stage):
    """Adds the outcomes and the ledger to the story."""
    for deed in stage.deeds:
        said = f"{deed.sentence} Fewest ready: {deed.fewest_ready}."
        stage.story.append((deed.confirmed_at, deed.pool, f"  {'A campaign: ' * bool(deed.campaign)}{said}"))
        if deed.ended_at:
            stage.story.append(
                (deed.ended_at, deed.pool, f"  The {deed.verb} is {deed.state}: {deed.outcome}")
            )
    for pool in stage.ledger.states:
        for before, after in stage.ledger.changes(pool):
            news = {
                "comes": after.staying - before.staying,
                "is ready": after.ready - before.ready,
                "goes": before.staying - after.staying,
            }
            for what, keys in news.items():
                for key in sorted(keys):
                    member = after.members.get(key) or before.members[key]
                    runs = " ".join(filter(None, (member.kubelet, *member.hardware)))
                    text = f"    {member.name or key} ({runs}) {what}"
                    stage.story.append((after.at, pool, f"{text}: {len(after.ready)} of {after.replicas}"))
