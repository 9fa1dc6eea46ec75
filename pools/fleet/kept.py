"""What a process has worked out about the fleet, kept so that the next request does only what has changed.

Each request gives the kept value its own inputs, and the value compares them with the last ones by identity.
So the result is never that of another time or another reader: a key only decides how much work is saved.
"""

import threading
from collections.abc import Callable, Hashable, Iterator, Sized
from contextlib import contextmanager
from typing import Any, TypeVar

from topology.mirror.recent import Recent

# At 100,000 machines, enough for the fleet page with about twenty different filters.
MOST_ROWS_KEPT = 200_000
_LEAST_SIZE = 50

_Value = TypeVar("_Value", bound=Sized)
_values: Recent[Any] = Recent(MOST_ROWS_KEPT)
_lock = threading.Lock()


@contextmanager
def kept(key: Hashable, make: Callable[[], _Value]) -> Iterator[_Value]:
    """One thread at a time, so wait for nothing inside, and take out only what will not be changed."""
    with _lock:
        if (value := _values.get(key)) is None:
            value = make()
        # One that an error leaves half updated must not be used again.
        _values.forget(key)
        yield value
        _values.keep(key, value, max(len(value), _LEAST_SIZE))
