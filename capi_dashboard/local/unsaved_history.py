"""A private Redis ends with `serve`, so history that waits there is kept in a file until the next start."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from redis import Redis, RedisError

from capi_dashboard.config import data_folder
from topology.mirror.keys import TOLD_OF_OUTAGE, Keys

logger = logging.getLogger(__name__)

FILE = "unsaved-history"
_Spools = dict[bytes, dict[bytes, bytes]]


@contextmanager
def kept_in(folder: Path, redis_url: str) -> Iterator[None]:
    file = folder / FILE
    with Redis.from_url(redis_url, socket_timeout=5) as redis:
        if file.exists():
            _restore(file, redis)
        try:
            yield
        finally:
            data_folder.free_spare_room_if_full(folder)
            try:
                _keep(file, redis)
            except (RedisError, OSError) as error:
                logger.error("Any history that was still waiting for the database is lost: %s", error)
                file.unlink(missing_ok=True)


def _restore(file: Path, redis: Any) -> None:
    try:
        for key, fields in msgspec.msgpack.decode(file.read_bytes(), type=_Spools).items():
            redis.hset(key, mapping=fields)
    except msgspec.DecodeError as error:
        logger.error("The history that waited in %s cannot be read, and is lost: %s", file, error)
    file.unlink()


def _keep(file: Path, redis: Any) -> None:
    # A restart is often how an outage ends, and a pager's incident for it must still be resolved.
    keys = [*redis.scan_iter(Keys("*").unsaved, count=10_000), TOLD_OF_OUTAGE.encode()]
    if spools := {key: fields for key in keys if (fields := redis.hgetall(key))}:
        with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            stream.write(msgspec.msgpack.encode(spools))
