"""One web process: uvicorn speaks HTTP, and gunicorn starts, watches and stops it."""

import asyncio
import os
import socket

import uvicorn
from gunicorn.workers.base import Worker
from uvicorn.protocols.http.h11_impl import H11Protocol

from capi_dashboard.web.front import Front

_HEADER_SECONDS = 30


class WebProcess(Worker):  # type: ignore[misc]
    def run(self) -> None:
        asyncio.run(self._serve())

    async def _serve(self) -> None:
        await _HttpServer(self, Front(self.wsgi)).serve([each.sock for each in self.sockets])


class _Connection(H11Protocol):
    """uvicorn alone waits for a request's headers for ever, and the process would run out of sockets."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._await_headers()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    def _await_headers(self) -> None:
        self._header_timer = self.loop.call_later(_HEADER_SECONDS, self._close_if_still_at, self.cycle)

    def _close_if_still_at(self, last_request: object) -> None:
        if self.cycle is last_request:
            self.transport.close()


class _HttpServer(uvicorn.Server):
    def __init__(self, process: WebProcess, front: Front) -> None:
        self._process, self._front = process, front
        config = uvicorn.Config(
            front,
            http=_Connection,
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
