"""Open tabs without browsers: each holds a stream and asks for what static/js/live.js would."""

import asyncio
import contextlib
import functools
import gzip
import html
import json
import re
import threading
import time

from tests.support.streams import html_of, stream_query

_REGION = re.compile(r'data-live="(\d+)"(?: data-cue="[^"]*")?\s+hx-get="([^"]*)"')
_CUE = re.compile(r'data-cue="([^"]*)"\s+hx-get="([^"]*)"')
MARK = re.compile(r"v1\.\d+\.9\d{3}")
SILENT_SECONDS = 10
OPENING_AT_ONCE = 4


def regions_of(page, path):
    """Each live region's address -> the seconds between its polls."""
    found = {html.unescape(url) or path: int(every) for every, url in _REGION.findall(page)}
    assert len(found) == page.count("data-live=") > 1, f"Missed some live regions in {path}"
    return found


def _read(text):
    return set(MARK.findall(text)), {html.unescape(url): cue for cue, url in _CUE.findall(text)}


@functools.lru_cache(64)
def _read_event(data):
    """Cached, because hundreds of tabs get the same bytes, and the load shares the server's cores."""
    news = json.loads(data)
    return news, _read(html_of(news))


class Tab:
    def __init__(self, port, headers, path):
        self.path, self._port, self._headers = path, port, headers
        self.seen = {}  # mark -> when it first arrived
        self.errors = []
        self.updates = []  # the bytes of each
        self.streaming = asyncio.Event()
        self._cues = {}

    async def _request(self, path, **headers):
        """HTTP/1.0, so that an answer is not in chunks and ends with its connection."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port, limit=2**22)
        sent = self._headers | headers | {"Host": "127.0.0.1"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in sent.items())
        writer.write(f"GET {path} HTTP/1.0\r\n{lines}\r\n".encode())
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        if head.split()[1] != "200":
            writer.close()
            raise OSError(f"{path[:40]} answered {head.split()[1]}")
        return head, reader, writer

    async def _get(self, path, **headers):
        async with asyncio.timeout(30):
            head, reader, writer = await self._request(path, **headers, **{"Accept-Encoding": "gzip"})
            with contextlib.closing(writer):
                body = await reader.read()
        text = (gzip.decompress(body) if "content-encoding: gzip" in head else body).decode()
        return re.search(r"x-revision: (\S+)", head)[1], text

    async def _refresh(self, url):
        revision, text = await self._get(url, **{"X-Revision": "none", "HX-Request": "true"})
        if url == self.path:
            await self._show(*_read(text))
        return revision

    async def _show(self, marks, cues):
        for mark in marks:
            self.seen.setdefault(mark, time.time())
        before, self._cues = self._cues, self._cues | cues
        for url, cue in cues.items():
            if before.get(url, cue) != cue:
                await self._refresh(url)

    async def run(self, opening):
        try:
            async with opening:
                revision, page = await self._get(self.path)
                await self._show(*_read(page))
                regions = [
                    (every, revision if url == self.path else await self._refresh(url), url)
                    for url, every in regions_of(page, self.path).items()
                ]
                _, reader, writer = await self._request(f"/live?{stream_query(regions)}")
            with contextlib.closing(writer):
                self.streaming.set()
                await self._follow(reader)
        except Exception as error:
            self.errors.append(repr(error)[:80])
            self.streaming.set()

    async def _follow(self, reader):
        while True:
            async with asyncio.timeout(SILENT_SECONDS):
                name, _, data = (await reader.readuntil(b"\n\n")).partition(b"\ndata: ")
            if name == b"event: update":
                news, content = _read_event(data)
                self.updates.append(len(data))
                if not news["revision"]:
                    await self._refresh(news["url"])
                elif news["url"] == self.path:
                    await self._show(*content)


@contextlib.contextmanager
def opened(tabs):
    """Until the block ends, on a thread of their own."""
    ready, done = threading.Event(), threading.Event()

    async def hold():
        opening = asyncio.Semaphore(OPENING_AT_ONCE)
        tasks = [asyncio.create_task(tab.run(opening)) for tab in tabs]
        for tab in tabs:
            await tab.streaming.wait()
        ready.set()
        await asyncio.to_thread(done.wait)
        for task in tasks:
            task.cancel()

    thread = threading.Thread(target=asyncio.run, args=[hold()])
    thread.start()
    try:
        ready.wait()
        yield
    finally:
        done.set()
        thread.join()
