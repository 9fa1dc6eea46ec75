import gc
import logging
import resource
from argparse import Namespace
from typing import Any

from django.conf import settings
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from capi_dashboard.commands import startup

logger = logging.getLogger(__name__)

# Each open tab is a connection, and many systems allow a process only 1,024 until it asks for more.
_OPEN_FILES = 10_240


class SharedLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's messages through our handler, so that they have the same format."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": f"fd://{self.descriptor}",
            "workers": settings.WEB_PROCESSES,
            "worker_class": "capi_dashboard.web.server.WebProcess",
            "preload_app": True,
            # Longer than the time between a tab's polls, so that it keeps its connection.
            "keepalive": 15,
            # Time for a confirmed action to make its writes, within a Pod's 30 seconds.
            "graceful_timeout": 25,
            "control_socket_disable": True,
            "logger_class": SharedLogger,
            "loglevel": "warning",
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from capi_dashboard.wsgi import application

        # Import every view before forking, so that processes share the memory and no first page is slow.
        _ = get_resolver().url_patterns
        gc.freeze()
        return application


def run(arguments: Namespace) -> None:
    startup.production()
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= allowed < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if 0 <= most < _OPEN_FILES else _OPEN_FILES, most))
    listener = startup.listen(settings.HOST, settings.PORT)
    logger.info("Listening on %s, port %s", *listener.getsockname()[:2])
    Server(listener.detach()).run()
