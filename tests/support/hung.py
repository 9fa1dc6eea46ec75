"""Threads that wait on management clusters, as they would on hung ones."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from pools.fleet.thread_limits import thread_for


@contextlib.contextmanager
def waiting_on(*managements, threads=None):
    with contextlib.ExitStack() as stack:
        for management in managements:
            thread, call = stack.enter_context(ThreadPoolExecutor(1)), thread_for(management, threads)
            thread.submit(call.__enter__).result()
            stack.callback(thread.submit, call.__exit__, None, None, None)
        yield
