"""Findings about the controllers that a pool depends on."""

from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding, Level
from pools.status.state.controllers import how_to_revive, is_down, nodes_vouch
from topology.records import Controller


def controller_down(facts: Facts) -> Iterator[Finding]:
    """The subject is the controller's Deployment, the same for every pool that depends on it."""
    vouched = nodes_vouch(facts.records)
    effect = (
        "This pool's health comes from its Nodes, but its machines cannot be added, replaced or removed."
        if vouched
        else "This pool's status is not refreshed, and its machines cannot be added, replaced or removed."
    )
    for controller in facts.records.stopped_controllers:
        yield controller_finding(controller, "notice" if vouched else "unknown", effect)


def controller_finding(controller: Controller, level: Level, effect: str) -> Finding:
    return Finding(
        "controller-down",
        level,
        f"{is_down(controller)} {effect}",
        controller.since,
        controller.ref,
        how_to_revive(controller),
        (controller.reason,),
        f"The {controller.provider} controller is down",
    )
