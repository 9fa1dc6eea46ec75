import threading
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from django import db
from django.conf import settings
from django.http import JsonResponse

from capi_dashboard.commands import heartbeat, startup, stores
from capi_dashboard.commands.children import keep_running, until_stopped, workers
from capi_dashboard.config import environment
from capi_dashboard.web import probes
from pools.fleet.redis_owner import ForeignRedisError

# The supervisor runs every second, even while Redis is down, so this long without a pass means a hang.
STUCK_SECONDS = 60


def run(arguments: Namespace) -> None:
    startup.production()
    if settings.WORKER_PROCESSES > 1 and not heartbeat.is_supervised():
        _supervise()
    else:
        _work()


def _supervise() -> None:
    environment.clear("PROBE_PORT")  # This process answers for them all.
    with until_stopped(), workers(settings.WORKER_PROCESSES) as children:
        _serve_probes(lambda: any(each.process.running for each in children))
        keep_running(children)


def _work() -> None:
    from capi_dashboard.celery import run_worker

    _serve_probes(_is_working)
    heartbeat.send_while(_is_working)
    try:
        run_worker()
    except ForeignRedisError as error:
        raise stores.refusal_of(error.owner) from None


def _is_working() -> bool:
    from pools.worker.supervisor import seconds_since_tick

    return seconds_since_tick() <= STUCK_SECONDS


def _serve_probes(is_working: Callable[[], bool]) -> None:
    if settings.PROBE_PORT:
        server = ThreadingHTTPServer(("", 0), partial(ProbeHandler, is_working), bind_and_activate=False)
        server.socket.close()
        server.socket = startup.listen(settings.HOST, settings.PROBE_PORT)
        threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()


class ProbeHandler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, is_working: Callable[[], bool], *arguments: Any) -> None:
        self._is_working = is_working
        super().__init__(*arguments)

    def do_GET(self) -> None:
        probe = probes.PROBES.get(self.path)
        if probe is None:
            self.send_error(404)
            return
        response = probe() if self._is_working() else JsonResponse({"status": "stuck"}, status=503)
        db.connections.close_all()
        self.send_response(response.status_code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(response.content)

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since a kubelet probes every few seconds."""
