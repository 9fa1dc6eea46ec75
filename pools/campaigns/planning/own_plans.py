"""The plans of one cluster's steps, from fresh reads. They are neither stored nor confirmed."""

import dataclasses
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import NamedTuple

from django.conf import settings

from pools.access.principal import Principal
from pools.actions.authorization import client_as, identity_for
from pools.actions.image_evidence import Evidence
from pools.actions.planning.build_plan import READ_ONLY, blank_plan, decide, refused, without_writing
from pools.actions.planning.checks import with_checks
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.load_situation import Undecidable, load_situation
from pools.actions.planning.plan import BadRequest, Guard, Plan, Request, TargetNotFound
from pools.actions.planning.planner import TIMEOUT, tried_out, why_unread
from pools.actions.planning.request import parse_request
from pools.actions.planning.situation import AnySituation, PoolSituation, Situation
from pools.actions.previews import is_rolling
from pools.actions.returns import waiting_returns
from pools.campaigns.models import CampaignStep
from pools.campaigns.planning.at_its_turn import WAITS_FOR, after_control_plane
from pools.campaigns.states import DELETED
from pools.fleet.connections import profiles
from pools.fleet.errors import ForbiddenError
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history
from pools.status.pool_status import PoolStatus
from topology.graph.joined import PoolRecords
from topology.kube.errors import KubeError
from topology.records import GitOps, Record


class OwnPlan(NamedTuple):
    plan: Plan
    gitops: GitOps | None = None


class Known(NamedTuple):
    """What a preview's checks need not read for each cluster."""

    controllers: Sequence[Record]  # those that are stopped
    pools: Sequence[PoolRecords]  # from the mirror; empty if that is not live
    evidence: Evidence


def own_plans(
    steps: Sequence[CampaignStep],
    principal: Principal,
    known: Known | None = None,
    turn: AbstractContextManager[object] | None = None,
    *,
    after: CampaignStep | None = None,
) -> list[OwnPlan]:
    """Any obstacle gives a blocked plan. Only the work on the management cluster waits for its `turn`.

    Pools are planned as they will be `after` their control plane's step, which is by default the first.
    """
    try:
        with turn or nullcontext():
            planned = list(_ClusterPlanner(steps, principal, known).plans(after or steps[0]))
    except KubeError as error:
        return unread_plans(steps, error)
    read = [(plan, situation) for plan, situation in planned if situation]
    evidence = known.evidence if known else Evidence.seen_by(FleetView(principal))
    checked = iter(with_checks(read, thorough=True) if read else ())
    return [
        OwnPlan(evidence.added_to(next(checked)), plan.applied_by) if situation else OwnPlan(plan)
        for plan, situation in planned
    ]


def unread_plans(steps: Sequence[CampaignStep], error: KubeError) -> list[OwnPlan]:
    return [OwnPlan(_blocked(step, why_unread(error))) for step in steps]


class _ClusterPlanner:
    """Its steps share their reads."""

    def __init__(self, steps: Sequence[CampaignStep], principal: Principal, known: Known | None) -> None:
        self._steps, self._principal, self._management = steps, principal, steps[0].management
        client = client_as(self._management, ()).with_timeout(TIMEOUT)
        self._now = client.server_time()
        self._reader = Reader(client, steps[0].namespace, profiles())
        self._reader.controllers(known.controllers if known else None)
        if known and known.pools:
            self._reader.take_members(known.pools)
        self._statuses: dict[str, PoolStatus] = {}

    def plans(self, lead: CampaignStep) -> Iterator[tuple[Plan, AnySituation | None]]:
        for step in self._steps:
            try:
                yield self._plan(step, lead)
            except Undecidable as error:
                yield _blocked(step, error.guard), None
            except (TargetNotFound, BadRequest) as error:
                is_gone = isinstance(error, TargetNotFound) or not step.sets_values
                yield _blocked(step, Guard(DELETED if is_gone else "changed", "block", str(error))), None
            except ForbiddenError as error:
                yield _blocked(step, block(Code.NO_PERMISSION, error.message, "")), None

    def _plan(self, step: CampaignStep, lead: CampaignStep) -> tuple[Plan, AnySituation]:
        request = _request(step)
        base = Situation(
            now=self._now,
            params=request.params,
            action_id=str(uuid.uuid4()),
            returns=waiting_returns(request),
        )
        situation = load_situation(self._reader, request, base, is_rolling(self._management), recipe_history)
        if isinstance(situation, PoolSituation):
            situation = self._at_its_turn(step, lead, situation)
        plan = decide(request, situation, waits_for=WAITS_FOR)
        if settings.READ_ONLY:
            # A step with no commit is not left out, since it blocks the whole campaign.
            return without_writing(plan, READ_ONLY) if plan.commit else plan, situation
        writer = client_as(self._management, identity_for(self._principal)).with_timeout(TIMEOUT)
        return tried_out(writer, plan, situation), situation

    def _at_its_turn(self, step: CampaignStep, lead: CampaignStep, situation: PoolSituation) -> PoolSituation:
        records = situation.records
        if lead.upgrades_control_plane and step is not lead:
            records = after_control_plane(records, lead.params["version"])
        # A pool can have hundreds of steps, which need not each judge all its machines.
        situation = dataclasses.replace(situation, records=records, earlier=self._statuses.get(step.uid))
        self._statuses[step.uid] = situation.status
        return situation


def _request(step: CampaignStep, *, checked: bool = True) -> Request:
    kind, names = ("machine", step.machines.values()) if step.verb == "replace" else (step.kind, [step.name])
    if not checked:
        return Request(step.verb, step.management, step.namespace, kind, tuple(sorted(names)))
    return parse_request(step.verb, step.management, step.namespace, kind, names, step.params)


def _blocked(step: CampaignStep, guard: Guard) -> Plan:
    """Its parameters may be what is wrong, as when a variable is no longer listed."""
    return refused(blank_plan(_request(step, checked=False), Situation(now=datetime.now(UTC))), guard)
