from typing import NamedTuple


class Failure(NamedTuple):
    at: float
    check: str
    text: str
    pools: tuple  # those whose part of the story explains it
