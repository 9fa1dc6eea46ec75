from collections.abc import Callable, Iterable
from typing import Literal

import msgspec


class Result(msgspec.Struct, frozen=True):
    # "warn" means that a feature is unavailable; "fail" means that the dashboard cannot do its main job.
    level: Literal["ok", "warn", "fail"]
    message: str
    fix: str = ""


Check = Callable[[], Iterable[Result]]
