"""What a control plane says of its etcd as a whole, where its Machines do not show it."""

from pools.status.state.conditions import words_of
from pools.status.state.quoting import named, says
from topology.controllers.dependence import serves
from topology.graph.joined import PoolRecords


def unlocated_etcd_fault(records: PoolRecords) -> str:
    """Sentences, if etcd is unhealthy and no Machine is blamed. Then a ready Machine may be no member."""
    pool = records.pool
    etcd = pool.control.etcd if pool.control and not pool.external_etcd else None
    if etcd is None or etcd.status != "False" or any(each.etcd_healthy is False for each in records.machines):
        return ""
    return f"{says(named(pool), words_of(etcd))} Its etcd is not healthy."


def is_etcd_unwatched(records: PoolRecords) -> bool:
    """Whether the controller that checks etcd is down, so that its last verdict proves nothing."""
    pool = records.pool
    return any(not each.is_core and serves(each, pool, [pool.ref]) for each in records.stopped_controllers)
