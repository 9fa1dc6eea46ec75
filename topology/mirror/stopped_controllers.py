"""Tells the pools which controllers are down, and finds out where those controllers are needed."""

import time
from collections import defaultdict

from msgspec.structs import replace

from topology.controllers.checking import NONE_FOUND, ControllerReport
from topology.controllers.dependence import serves, stopped
from topology.graph.index import Index
from topology.mirror.controllers import ControllerPoller
from topology.mirror.freshness import Freshness
from topology.mirror.writer import Writer
from topology.records import Cluster, Controller, Ref

# Finding the dependents goes through every record, so it is not done for each commit.
RECOUNT_EVERY = 2.0
_OF_POOLS = ("Cluster", "Machine", "MachineDeployment", "MachinePool")


class StoppedControllers:
    """Called on the writer's thread, once the first list is whole."""

    def __init__(self, poller: ControllerPoller, writer: Writer) -> None:
        self._poller = poller
        self._writer = writer
        self._down: tuple[Controller, ...] = ()
        self._used_in: dict[Ref, tuple[str, ...]] = {}
        self._counted = 0.0

    def review(self, freshness: Freshness) -> ControllerReport:
        """The report to commit. It leaves out a provider that was uninstalled and that nothing needs."""
        report = self._poller.report()
        down = stopped(report.controllers)
        # Only stopped controllers join the records, so that the others cause no pool to be summarised again.
        if changed := down != self._down:
            self._writer.apply(down, [each.ref for each in self._down])
            self._down = down
        if changed or (down and time.monotonic() - self._counted > RECOUNT_EVERY):
            self._used_in, self._counted = _dependents(self._writer.current_index(), down), time.monotonic()
        unused = {each.ref for each in down if each.gone and not self._used_in[each.ref]}
        hidden = (each for each in freshness.unseen if each.reason != "not installed")
        if unused and not (freshness.problem or any(each.unseen_kind in _OF_POOLS for each in hidden)):
            self._poller.forget(unused)
        controllers = tuple(
            replace(each, used_in=self._used_in.get(each.ref))
            for each in report.controllers
            if each.ref not in unused
        )
        if report.unchecked in ("", NONE_FOUND):
            return ControllerReport(controllers, "" if controllers else NONE_FOUND)
        return ControllerReport(controllers, report.unchecked)


def _dependents(index: Index, down: tuple[Controller, ...]) -> dict[Ref, tuple[str, ...]]:
    """For each controller, the namespaces in which a pool or a Cluster depends on it."""
    namespaces: dict[Ref, set[str]] = defaultdict(set)
    for pool in filter(None, map(index.pool, index.pool_keys())):
        for each in pool.stopped_controllers:
            namespaces[each.ref].add(pool.key.namespace)
    for cluster in (record for record in index.records() if isinstance(record, Cluster)):
        for each in down:
            if serves(each, cluster, [cluster.infra, cluster.control_plane]):
                namespaces[each.ref].add(cluster.namespace)
    return {each.ref: tuple(sorted(namespaces[each.ref])) for each in down}
