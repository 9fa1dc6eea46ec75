"""The controls above a list. They always show the filters that are in the URL."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from django.conf import settings
from django.core.paginator import Page, Paginator

from pools.access.selector import is_label_key
from pools.fleet.listing import version_order
from pools.fleet.versions import typed_version
from pools.status.health.findings import Health
from pools.status.wording import words
from pools.web.visit import Visit


class FilterMenu(NamedTuple):
    name: str
    any_text: str  # the choice that filters nothing
    values: list[str]
    chosen: str


class HealthChip(NamedTuple):
    value: str
    text: str
    current: bool


def filter_menu(visit: Visit, name: str, plural: str, values: Iterable[str]) -> FilterMenu:
    """A value in the URL is chosen however it is spelt, and is listed even if no row has it."""
    typed, found = visit.query.get(name, "").strip(), set(values) - {""}
    if name == "version":
        typed = str(typed_version(typed) or typed)
    chosen = (
        typed if typed in found else next((each for each in found if each.lower() == typed.lower()), typed)
    )
    listed = sorted((found | {chosen}) - {""}, key=str.lower)
    if name == "version":
        listed.sort(key=version_order, reverse=True)
    return FilterMenu(name, f"All {plural}", listed, chosen)


def health_chips(visit: Visit, healths: Counter[Health], attention: int) -> list[HealthChip]:
    chosen = visit.query.get("health", "").strip().lower()
    counts = {"attention": attention, **{health.value: healths[health] for health in Health}}
    counts.setdefault(chosen, 0)
    return [HealthChip("", "All", not chosen)] + [
        HealthChip(
            value, f"{'Needs attention' if value == 'attention' else words(value)} {count}", value == chosen
        )
        for value, count in counts.items()
        if value and (count or value == chosen)
    ]


def group_menu(visit: Visit) -> FilterMenu:
    """Offers the labels of the LABELS setting. The URL may name any other."""
    chosen = visit.query.get("group", "").strip()
    chosen = chosen if is_label_key(chosen) else ""
    return FilterMenu(
        "group", "Not grouped", [*dict.fromkeys(filter(None, [*settings.LABELS, chosen]))], chosen
    )


class _Labelled(Protocol):
    @property
    def labels(self) -> dict[str, str]: ...
    @property
    def needs_attention(self) -> bool: ...


_Row = TypeVar("_Row", bound=_Labelled)


class RowGroup(NamedTuple, Generic[_Row]):
    title: str  # empty if the list is not grouped
    size: int  # this and `attention` count every page
    attention: int  # only in a group with a title
    rows: list[_Row]


def grouped_page(
    visit: Visit, rows: Sequence[_Row], page_size: int
) -> tuple["Page[_Row]", list[RowGroup[_Row]]]:
    """The page asked for, and its rows by the label in `group`. A group goes where its first row would."""
    if not (key := group_menu(visit).chosen):
        page = Paginator(rows, page_size).get_page(visit.query.get("page"))
        return page, [RowGroup("", len(rows), 0, list(page))] if rows else []

    def title(row: _Row) -> str:
        return f"{key}={row.labels[key]}" if key in row.labels else f"No {key} label"

    whole: dict[str, list[_Row]] = {}
    for row in rows:
        whole.setdefault(title(row), []).append(row)
    page = Paginator([row for group in whole.values() for row in group], page_size).get_page(
        visit.query.get("page")
    )
    shown: dict[str, RowGroup[_Row]] = {}
    for row in page:
        if (name := title(row)) not in shown:
            shown[name] = RowGroup(
                name, len(whole[name]), sum(each.needs_attention for each in whole[name]), []
            )
        shown[name].rows.append(row)
    return page, list(shown.values())
