"""One watch request, read event by event."""

import contextlib
from collections.abc import Iterator
from typing import Any

import msgspec
import urllib3

from topology.kube.errors import KubeError, from_status
from topology.kube.transport import NETWORK_ERRORS, Transport

# etcd holds objects of up to 1.5 MB, so a longer line is not an event.
MAX_EVENT_BYTES = 16 * 1024 * 1024


class WatchEvent(msgspec.Struct, frozen=True):
    type: str
    """ADDED, MODIFIED, DELETED or BOOKMARK."""
    object: dict[str, Any]


_decode = msgspec.json.Decoder(WatchEvent).decode


class WatchResponse:
    """Iterating ends when the server ends the watch, or when any thread calls `stop`."""

    def __init__(self, response: urllib3.BaseHTTPResponse, transport: Transport) -> None:
        self._response = response
        self._transport = transport
        self.stopped = False

    def __iter__(self) -> Iterator[WatchEvent]:
        try:
            for line in self._lines():
                event = _decode(line)
                if event.type == "ERROR":
                    code = event.object.get("code")
                    raise from_status(code if isinstance(code, int) else 500, event.object)
                yield event
        except msgspec.DecodeError:
            raise KubeError("The API server sent something other than a watch event.") from None
        except NETWORK_ERRORS as error:
            if not self.stopped:
                self._transport.close()
                raise self._transport.unreachable(error) from None
        finally:
            self._response.close()

    def stop(self) -> None:
        self.stopped = True
        # Closing would wait for the blocked reader; shutting the socket down wakes it.
        with contextlib.suppress(ValueError, RuntimeError, OSError):
            self._response.shutdown()

    def _lines(self) -> Iterator[bytes]:
        rest = b""
        while not self.stopped and (chunk := self._response.read1(256 * 1024)):
            *lines, rest = (rest + chunk).split(b"\n")
            if len(rest) > MAX_EVENT_BYTES:
                raise KubeError("The API server sent a watch event that is too large to be one.")
            yield from filter(bytes.strip, lines)
