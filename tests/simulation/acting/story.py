"""Plays one seed's actions, campaigns and faults."""

import contextlib

from tests.simulation.acting import product
from tests.simulation.acting.campaigners import Campaigners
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


def play(seed, redis_url, script=None, clusters=None):
    """A script replaces the seed's acts. It is called with the Stage, Faults, Operators and Campaigners."""
    with (
        product.installed(redis_url),
        product.connected(stage := ActingStage(seed, clusters), seed),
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

    def fault_near(pool, fault):
        faults.aim_at(pool)
        fault(faults)

    for turn, act in enumerate(chance.choices(list(ACTS), list(ACTS.values()), k=ACTIONS.incidents)):
        if pool is None or chance.random() < 0.5:
            (pool,) = chance.choices(pools, weights)
        if turn == campaign_turn:
            after(time, chance.choice(CAMPAIGNS), campaigners, pool)
        else:
            after(time, act, operators, pool)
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
                    text = f"    {member.name or key} ({member.kubelet}) {what}"
                    stage.story.append((after.at, pool, f"{text}: {len(after.ready)} of {after.replicas}"))
