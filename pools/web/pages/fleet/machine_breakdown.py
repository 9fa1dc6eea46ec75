"""The listed machines, counted by zone, age and OS image. Each bar is a link that filters."""

from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from pools.fleet.machines import AGES, NOT_REPORTED, MachineListing
from pools.web.charts import Figure, chart_text
from topology.names import shorten

MOST_BARS = 6
_CHARTS = {"zone": "By zone", "age": "By age", "os_image": "By OS image"}


class Bar(NamedTuple):
    text: str
    machines: int
    troubled: int
    url: str  # empty on the bar that sums up the rest


class Breakdown(NamedTuple):
    id: str
    title: str
    figure: Figure
    bars: list[Bar]

    @property
    def description(self) -> str:
        return f"Machines {self.title[0].lower()}{self.title[1:]}: " + ", ".join(
            f"{bar.text} {bar.machines:,}" for bar in self.bars
        )


def breakdowns_of(listing: MachineListing, link: Callable[..., str]) -> list[Breakdown]:
    """`link(zone="a")` gives the page's address with that filter."""
    troubled = list(filter(attrgetter("status.state.problem"), listing.machines))
    charts = []
    for name, title in _CHARTS.items():
        counts = listing.tally(name, listing.machines) if name in listing.filters else listing.choices(name)
        bars = _bars(name, counts, listing.tally(name, troubled), link)
        charts.append(Breakdown(f"by-{name}", title, _figure(bars), bars))
    return charts


def _bars(name: str, counts: Counter[str], troubled: Counter[str], link: Callable[..., str]) -> list[Bar]:
    texts = {**(AGES if name == "age" else {}), NOT_REPORTED: "Not reported"}
    if name == "age":
        values = [value for value in texts if counts[value]]
    else:
        values = sorted(counts, key=lambda value: (-troubled[value], -counts[value], value))
    rest = values[MOST_BARS - 1 :] if len(values) > MOST_BARS else []
    if name != "age":
        # Trouble earns a bar of its own, but the bars go by size.
        values = sorted(values[: len(values) - len(rest)], key=lambda value: -counts[value])
    bars = [
        Bar(texts.get(value, value), counts[value], troubled[value], link(**{name: value}))
        for value in values
    ]
    if rest:
        sums = (sum(each[value] for value in rest) for each in (counts, troubled))
        bars.append(Bar(f"{len(rest):,} others", next(sums), next(sums), ""))
    return bars


def _figure(bars: list[Bar]) -> Figure:
    # Bars are placed by number, because two long names can be shortened to the same text.
    positions = list(range(len(bars)))
    common = {"y": positions, "orientation": "h", "customdata": [bar.url for bar in bars]}
    return (
        Figure(
            height=16 + 22 * MOST_BARS,
            barmode="stack",
            bargap=0.4,
            showlegend=False,
            hovermode="y",
            margin={"r": 48},
            xaxis={"visible": False, "fixedrange": True},
            yaxis={
                "tickvals": positions,
                "ticktext": [chart_text(shorten(bar.text, 26)) + "  " for bar in bars],
                "range": [MOST_BARS - 0.5, -0.5],
                "fixedrange": True,
                "showgrid": False,
            },
        )
        .add_trace(
            "bar",
            x=[bar.troubled for bar in bars],
            marker={"color": "var(--warn)", "pattern": {"shape": "/", "fillmode": "overlay", "size": 5}},
            hovertemplate="%{x:,} need attention<extra></extra>",
            **common,
        )
        .add_trace(
            "bar",
            x=[bar.machines - bar.troubled for bar in bars],
            text=[f"{bar.machines:,}" for bar in bars],
            marker={"color": "var(--accent)"},
            textposition="outside",
            cliponaxis=False,
            hoverinfo="none",
            **common,
        )
    )
