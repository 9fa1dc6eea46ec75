"""Runs the WSGI application for an ASGI server. A request takes a thread only once all of it has arrived."""

import asyncio
import io
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

from django.conf import settings

AsgiMessage = dict[str, Any]
Receive = Callable[[], Awaitable[AsgiMessage]]
Send = Callable[[AsgiMessage], Awaitable[None]]

_BODY_SECONDS = 30
_BLOCK_BYTES = 256 * 1024
_LOOPBACK = ("127.0.0.1", "::1")


class Reply(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes = b""
    rest: Iterator[bytes] | None = None
    """The remaining blocks of a large file."""
    response: object = None
    """What the application returned."""


def environ_of(scope: AsgiMessage) -> WSGIEnvironment:
    environ: WSGIEnvironment = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "REMOTE_ADDR": scope["client"][0] if scope["client"] else "",
        "wsgi.input": io.BytesIO(),
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope["headers"]:
        # X_Forwarded_For would pass for X-Forwarded-For, which only the proxy may set.
        if b"_" not in name:
            key = name.decode("latin-1").upper().replace("-", "_")
            key = key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"
            earlier = environ[key] + ("; " if key == "HTTP_COOKIE" else ",") if key in environ else ""
            environ[key] = earlier + value.decode("latin-1")
    local_tls = environ["REMOTE_ADDR"] in _LOOPBACK and environ.get("HTTP_X_FORWARDED_PROTO") == "https"
    environ["wsgi.url_scheme"] = "https" if local_tls else "http"
    return environ


async def read_body(environ: WSGIEnvironment, receive: Receive) -> bool:
    """False if it did not all come. One that is too long is left unread, for the application to refuse."""
    length = int(environ.get("CONTENT_LENGTH", 0))
    if not 0 < length <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE or "HTTP_TRANSFER_ENCODING" in environ:
        return True
    body = environ["wsgi.input"]
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while body.tell() < length:
                if (message := await receive())["type"] == "http.disconnect":
                    return False
                body.write(message["body"])
    except TimeoutError:
        return False
    body.seek(0)
    return True


def call(application: WSGIApplication, environ: WSGIEnvironment) -> Reply:
    """It blocks, so run it on a thread."""
    started: list[Any] = []
    result = application(environ, lambda *arguments: started.extend(arguments))  # type: ignore[arg-type]
    headers = [(name.lower().encode("latin-1"), text.strip().encode("latin-1")) for name, text in started[1]]
    status, blocks = int(started[0][:3]), _blocks(result)
    first = next(blocks)
    if len(first) >= _BLOCK_BYTES and getattr(result, "streaming", False):
        return Reply(status, headers, first, blocks)
    return Reply(status, headers, first + b"".join(blocks), response=result)


def _blocks(result: Iterable[bytes]) -> Iterator[bytes]:
    block = bytearray()
    try:
        for part in result:
            block += part
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        yield bytes(block)
    finally:
        result.close()  # type: ignore[attr-defined]


async def send_reply(reply: Reply, send: Send, threads: ThreadPoolExecutor) -> None:
    """No thread waits for a slow reader."""
    await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
    block = reply.body
    while reply.rest and block:
        await send({"type": "http.response.body", "body": block, "more_body": True})
        block = await asyncio.get_running_loop().run_in_executor(threads, next, reply.rest, b"")
    await send({"type": "http.response.body", "body": block})
