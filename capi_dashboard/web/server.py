"""One web process: uvicorn speaks HTTP, and gunicorn starts, watches and stops it."""

import asyncio
import os
import socket
import sys

import uvicorn
from gunicorn.workers.base import Worker

from capi_dashboard.web.front import Front

# Python's usual 5 ms is what a request would wait, after each query, for a thread that is rendering.
_SWITCH_SECONDS = 0.001


class WebProcess(Worker):  # type: ignore[misc]
    def run(self) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        asyncio.run(self._serve())

    async def _serve(self) -> None:
        await _HttpServer(self, Front(self.wsgi)).serve([each.sock for each in self.sockets])


class _HttpServer(uvicorn.Server):
    def __init__(self, process: WebProcess, front: Front) -> None:
        self._process, self._front = process, front
        config = uvicorn.Config(
            front,
            http="h11",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=process.cfg.keepalive,
            timeout_graceful_shutdown=process.cfg.graceful_timeout,
        )
        super().__init__(config)

    async def on_tick(self, counter: int) -> bool:
        self._process.notify()
        orphaned = self._process.ppid != os.getppid()
        return await super().on_tick(counter) or orphaned or not self._process.alive

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Requests under way are waited for, and a stream would never finish.
        self._front.hub.close()
        await super().shutdown(sockets)
