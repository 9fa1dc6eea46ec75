"""Reads what may explain why a pool's new machines do not come, so that a plan gives the page's cause."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TypeVar

from pools.status.state.machines import machine_state
from topology.graph.joined import PoolRecords
from topology.kube.client import Client, Object
from topology.kube.errors import KubeError
from topology.mirror.optional_feeds import ADDRESS_CLAIMS
from topology.records import Record
from topology.records.related_reading import read_address_claim, read_bootstrap_config, read_warning

# Machines that fail together mostly share a cause, and each costs up to three requests.
_MOST_MACHINES = 2
_R = TypeVar("_R", bound=Record)


def read_related(client: Client, records: PoolRecords, now: datetime) -> Iterator[Record]:
    """Sends nothing while every machine has its Node."""
    waiting = [each for each in records.machines if not (each.node or each.deleting)]
    if not waiting:
        return
    namespace = records.pool.namespace

    def optional(group: str, kind: str, read: Callable[[Object], _R], selector: str = "") -> Iterator[_R]:
        # The kind may not be installed, and the permission is optional.
        with contextlib.suppress(KubeError):
            yield from map(
                read, client.list(client.resource(group, kind), namespace, field_selector=selector)
            )

    yield from optional(*ADDRESS_CLAIMS, read_address_claim)
    for machine in sorted(waiting, key=lambda each: each.meta.created or now)[:_MOST_MACHINES]:
        if (ref := machine.bootstrap) and ref.group.startswith("bootstrap."):
            yield from optional(ref.group, ref.kind, read_bootstrap_config, f"metadata.name={ref.name}")
        if machine_state(machine, records, now).problem:
            for suspect in filter(None, (machine, records.infra_machines.get(machine.name))):
                warnings = optional(
                    "", "Event", read_warning, f"type=Warning,involvedObject.uid={suspect.uid}"
                )
                yield from sorted(warnings, key=lambda each: each.seen or now)[-1:]
