"""A selector that a reader typed, refused as any other bad input is."""

from pools.access.selector import LabelSelector, read_selector
from pools.fleet.errors import InputError


class SelectorError(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"selector: {cause}")
        self.cause = cause


def parse_selector(text: str) -> LabelSelector:
    """Raises SelectorError, which names the cause."""
    try:
        return read_selector(text)
    except ValueError as error:
        raise SelectorError(str(error)) from None
