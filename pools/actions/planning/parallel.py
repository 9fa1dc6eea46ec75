"""Sends a plan's requests side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_AT_ONCE = 8
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def side_by_side(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """The first is done in the caller's thread, since in a busy worker a new thread is slow to start."""
    with ThreadPoolExecutor(_AT_ONCE - 1) as threads:
        rest = threads.map(work, items[1:])
        return [*map(work, items[:1]), *rest]
