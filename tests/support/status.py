"""Parts of a pool's status, judged from nothing."""

from pools.status.clock import Clock
from pools.status.pool_status import pool_status
from pools.status.state.target import NO_MEMORY
from pools.status.summary import summarise, summarise_cluster


def status_at(records, now, memory=NO_MEMORY):
    return pool_status(records, now, memory)


def progress(records, now, memory=NO_MEMORY):
    return pool_status(records, now, memory).progress


def members_at(records, now):
    return list(status_at(records, now).members.by_key.values())


def cluster_summary_at(records, now):
    return summarise_cluster(records, Clock(now))[0]


def observed(detector, records, now):
    """The status that the worker would store, once the detector has seen these records."""
    detector.observe(pool_status(records, now, detector.memory()))
    return pool_status(records, now, detector.memory())


def summary_with(records, now, progress):
    return summarise(status_at(records, now).members, progress, Clock(now))[0]
