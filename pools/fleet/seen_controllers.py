"""The controllers that each management cluster was last seen to have, which outlive their Deployments."""

from contextlib import suppress

import msgspec
from django.conf import settings
from django.db import Error as DatabaseError
from redis import RedisError

from pools.fleet.connections import management_names, mirror
from pools.fleet.models import SeenControllers
from topology.kube.kubeconfig import ConfigError
from topology.records import Controller


def seen_controllers(management: str) -> tuple[Controller, ...]:
    """For a check from fresh reads. The mirror has the latest, and SQL stands in while Redis has nothing."""
    with suppress(ConfigError, DatabaseError):
        if settings.REDIS_URL and management in management_names():
            mirrored = mirrored_controllers(management)
            return stored_controllers(management) if mirrored is None else mirrored
    return ()


def mirrored_controllers(management: str) -> tuple[Controller, ...] | None:
    with suppress(RedisError):
        if (status := mirror().status(management)) and status.has_data:
            return tuple(msgspec.structs.replace(each, used_in=None) for each in status.controllers)
    return None


def stored_controllers(management: str) -> tuple[Controller, ...]:
    row = SeenControllers.objects.filter(management=management).first()
    return msgspec.json.decode(row.controllers, type=tuple[Controller, ...]) if row else ()


def store_controllers(management: str, controllers: tuple[Controller, ...]) -> None:
    row = SeenControllers(management=management, controllers=msgspec.json.encode(controllers).decode())
    SeenControllers.objects.bulk_create(
        [row], update_conflicts=True, unique_fields=["management"], update_fields=["controllers"]
    )
