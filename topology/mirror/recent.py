"""A bounded cache of things whose sizes differ."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """Forgets what was kept longest ago while the sizes add up to more than `most`. The latest stays."""

    def __init__(self, most: int) -> None:
        self._most, self._size = most, 0
        self._lock = threading.Lock()
        self._values: OrderedDict[Hashable, tuple[_Value, int]] = OrderedDict()

    def get(self, key: Hashable) -> _Value | None:
        found = self._values.get(key)
        return found[0] if found else None

    def keep(self, key: Hashable, value: _Value, size: int) -> None:
        with self._lock:
            self._size += size - self._values.pop(key, (value, 0))[1]
            self._values[key] = (value, size)
            while self._size > self._most and len(self._values) > 1:
                self._size -= self._values.popitem(last=False)[1][1]

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._size -= self._values.pop(key, (None, 0))[1]
