"""Completes a preview in the background, with what only fresh reads can tell."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import islice

import msgspec
from django.db import connection
from django.utils import timezone
from redis import RedisError

from pools.access.principal import Principal, load_principal
from pools.actions.authorization import client_as
from pools.actions.image_evidence import Evidence
from pools.actions.planning.checks import not_made
from pools.actions.planning.fresh_reads import stopped_controllers
from pools.actions.planning.git_change import as_fragments
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.plan import Guard
from pools.actions.planning.planner import TIMEOUT
from pools.campaigns import state_changes
from pools.campaigns.models import CampaignStep
from pools.campaigns.planning.at_its_turn import worded_for_a_step
from pools.campaigns.planning.lineup import LINEUP_GUARDS, behind, lineup_guards, pick_canaries
from pools.campaigns.planning.own_plans import Known, OwnPlan, own_plans, unread_plans
from pools.campaigns.read_only import why_read_only
from pools.campaigns.running.lease import CampaignLease
from pools.campaigns.states import NOT_CHECKED
from pools.fleet.changes import publish_change
from pools.fleet.errors import DomainError
from pools.fleet.view import FleetView
from topology.graph.joined import PoolRecords
from topology.kube.errors import KubeError
from topology.records import ClusterKey, Record

logger = logging.getLogger(__name__)

# Planning keeps a processor busy, whereas reading a workload cluster is mostly waiting.
CLUSTERS_AT_ONCE = 12
PLANNED_AT_ONCE = 3
# A pass starts no cluster after this long, so that a worker can stop, and other previews get a turn.
PASS_SECONDS = 30.0
SAVE_EVERY_SECONDS = 1.0
_PREVIEWS_AT_ONCE = threading.Semaphore(2)
_FOUND = ["checked", "encoded_checks", "encoded_guards", "late_codes", "gitops", "to_commit"]
_LEFT_OUT = ["left_out", "state", "code", "message", "encoded_guards", "canary"]

_Steps = Sequence[CampaignStep]


def check_preview(lease: CampaignLease) -> None:
    """One pass. Confirming the campaign ends it."""
    campaign, author = lease.campaign, load_principal(lease.campaign.author_id)
    if author is None or timezone.now() >= campaign.expires_at:
        lease.is_needed_again = False
        return
    if not _PREVIEWS_AT_ONCE.acquire(blocking=False):
        lease.next_pass_in = 1.0
        return
    try:
        lease.next_pass_in = 5.0  # in case the database is busy
        unchecked = campaign.steps.filter(left_out=False, checked=False)
        with closing(_by_cluster(list(unchecked), author)) as found:
            for steps in found:
                with lease.saving():
                    CampaignStep.objects.bulk_update(steps, _FOUND, batch_size=100)
                    publish_change("campaigns")
    finally:
        _PREVIEWS_AT_ONCE.release()
    if not unchecked.all().exists():
        _conclude(lease, FleetView(author))
        lease.is_needed_again = False
    lease.next_pass_in = 0


def _by_cluster(steps: _Steps, author: Principal) -> Generator[_Steps, None, None]:
    """Gives the steps that have been checked, a few at a time.

    No more clusters are started until the caller has stored those. So while history is slow to write, the
    checks wait, and do not slow it further.
    """
    clusters = defaultdict(list)
    for step in steps:
        clusters[step.cluster_id].append(step)
    # Each management cluster has its own threads, so that one that hangs delays no other.
    checkers = [
        _ManagementChecker(name, author, [its for where, its in clusters.items() if where[0] == name])
        for name in {step.management for step in steps}
    ]
    until = time.monotonic() + PASS_SECONDS
    try:
        while True:
            for checker in checkers if time.monotonic() < until else ():
                checker.start_more()
            if not (running := [answer for checker in checkers for answer in checker.running]):
                return
            wait(running, SAVE_EVERY_SECONDS)
            yield [step for checker in checkers for step in checker.finished()]
    finally:
        for checker in checkers:
            checker.threads.shutdown(wait=False, cancel_futures=True)


class _ManagementChecker:
    def __init__(self, name: str, author: Principal, clusters: Iterable[_Steps]) -> None:
        self.threads = ThreadPoolExecutor(CLUSTERS_AT_ONCE, "preview-checks")
        self.running: dict[Future[list[OwnPlan]], _Steps] = {}
        self._author, self._waiting = author, iter(clusters)
        self._turns = threading.Semaphore(PLANNED_AT_ONCE)
        self._controllers = self.threads.submit(self._read_controllers, name)

    def start_more(self) -> None:
        # Once the management cluster is known not to answer, its clusters cost nothing.
        is_down = self._controllers.done() and self._controllers.exception()
        for steps in islice(self._waiting, None if is_down else CLUSTERS_AT_ONCE - len(self.running)):
            self.running[self.threads.submit(self._check, steps)] = steps

    def finished(self) -> Iterator[CampaignStep]:
        for answer in [each for each in self.running if each.done()]:
            yield from map(_take_in, self.running.pop(answer), answer.result())

    def _read_controllers(self, name: str) -> list[Record]:
        with self._turn():
            client = client_as(name, ()).with_timeout(TIMEOUT)
            client.server_time()
            return stopped_controllers(client)

    def _check(self, steps: _Steps) -> list[OwnPlan]:
        try:
            known = Known(self._controllers.result(), self._mirrored(steps[0]), self._evidence)
            return own_plans(steps, self._author, known, self._turn())
        except KubeError as error:
            return unread_plans(steps, error)
        except Exception:
            # A fault in one cluster's plans must not leave the others unchecked.
            logger.exception("The steps in cluster %s could not be checked", steps[0].cluster)
            return unread_plans(steps, KubeError("The dashboard failed to plan it. Its log has the cause."))

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence.seen_by(FleetView(self._author))

    def _mirrored(self, step: CampaignStep) -> list[PoolRecords]:
        with suppress(RedisError, DomainError):
            found = FleetView(self._author).cluster(step.management, ClusterKey(step.namespace, step.cluster))
            return [each.records for each in found.pools] if found.status.state == "live" else []
        return []

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._turns, closing(connection):
            yield


def _take_in(step: CampaignStep, own: OwnPlan) -> CampaignStep:
    """Adds to what the mirror showed, which its author may be reading."""
    plan, shown = own.plan, {guard.code: guard for guard in step.guards}
    found = worded_for_a_step(plan.guards)
    checks = plan.checks or not_made((each.name for each in step.checks), plan.guards)
    if unread := next((each for each in plan.blocks if each.code == Code.NO_FRESH_READ), None):
        found = [warn(Code.NO_FRESH_READ, f"It could not be checked. {unread.message}")]
    elif plan.allowed and own.gitops and not plan.commit:
        why = next(each.message for each in plan.guards if each.code == Code.GITOPS)
        found = [block(Code.GITOPS, why, "Change it with an action of its own.")]
    elif plan.allowed:
        # The mirror could only predict whether Git holds what it writes.
        step.encoded_guards = msgspec.to_builtins(
            [each for each in step.guards if (each.code, each.level) != (Code.GITOPS, "warn")]
        )
        step.gitops = msgspec.structs.asdict(own.gitops) if own.gitops else None
        # A rollout's change holds the time, so it is worked out at its turn.
        step.to_commit = (
            as_fragments(plan.commit.edits if plan.commit else ())
            if own.gitops and step.verb != "rollout"
            else ""
        )
    step.checked, step.encoded_checks = True, msgspec.to_builtins(checks)
    step.late_codes = [guard.code for guard in found if guard.code not in shown]
    step.encoded_guards = msgspec.to_builtins(
        [*found, *(guard for guard in step.guards if guard.code not in {each.code for each in found})]
    )
    return step


def _conclude(lease: CampaignLease, view: FleetView) -> None:
    """Leaves out the steps that turned out to be blocked, as the mirror would have."""
    campaign = lease.campaign
    steps = list(campaign.steps.all())
    guards = [guard for guard in campaign.guards if guard.code != NOT_CHECKED]
    blocked = _leave_out_blocked(steps)
    if blocked or why_read_only(steps):
        pick_canaries(campaign.intent, steps)
        gated = set(campaign.gates.values_list("wave", flat=True))
        guards = [guard for guard in guards if guard.code not in LINEUP_GUARDS]
        guards += lineup_guards(campaign.intent, steps, view.whole_fleet, (), gated)
    with lease.saving():
        CampaignStep.objects.bulk_update(steps if blocked else [], _LEFT_OUT, batch_size=100)
        campaign.gates.exclude(wave__in={step.wave for step in steps if not step.left_out}).delete()
        state_changes.update(campaign, encoded_guards=msgspec.to_builtins(guards), checked_at=timezone.now())


def _leave_out_blocked(steps: _Steps) -> bool:
    leads: dict[tuple[str, str, str], Guard] = {}
    to_run = [step for step in steps if not step.left_out]
    for step in to_run:
        own = next((guard for guard in step.guards if guard.level == "block"), None)
        if guard := behind(leads.get(step.cluster_id)) or own:
            step.leave_out(guard)
            if step.upgrades_control_plane:
                leads[step.cluster_id] = guard
    return any(step.left_out for step in to_run)
