"""A pool's machines over time, and at one moment."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Any

from pools.fleet.view import FleetView
from pools.history.past import PAST_STATES, MachineLane, Stretch, lanes
from pools.history.problems.queries import open_problems
from pools.history.reading import unwatched
from pools.status.wording import duration
from pools.web.charts import Figure, chart_text
from pools.web.visit import Visit
from topology.names import shorten
from topology.records import PoolKey

MOST_LANES = 40
MOST_LISTED = 200
# The colour and the hatching of each state, so that colour is never the only sign.
_FILLS = {
    "joined": ("var(--ok-tile)", ""),
    "listed": ("var(--line-strong)", ""),
    "provisioning": ("var(--busy)", "/"),
    "not-ready": ("var(--bad)", ""),
    "deleting": ("var(--warn)", "x"),
}


def over_time(
    visit: Visit, view: FleetView, management: str, pool: PoolKey, start: datetime, end: datetime
) -> dict[str, Any]:
    gaps = unwatched(view, management, start, end)
    found = lanes(view, management, pool, (start, end), gaps)
    chosen = {lane.life.id for lane in sorted(found, key=_interest)[:MOST_LANES]}
    shown = [lane for lane in found if lane.life.id in chosen]
    figure = _figure(visit, pool, shown, start, end)
    for gap in gaps:
        label = {"text": "Not watched", "font": {"color": "var(--muted)"}}
        wide = (gap.end - gap.start) * 8 > end - start
        figure.add_shape(
            type="rect",
            yref="paper",
            layer="below",
            fillcolor="var(--raised)",
            line={"width": 0},
            x0=gap.start,
            x1=gap.end,
            y0=0,
            y1=1,
            **({"label": label} if wide else {}),
        )
    return {"lanes": shown, "lane_count": len(found), "figure": figure, "start": start, "end": end}


def at_moment(view: FleetView, management: str, pool: PoolKey, at: datetime) -> dict[str, Any]:
    period = at, at + timedelta(microseconds=1)
    # A gap shows only between two watches, so look at more than the moment itself.
    around = unwatched(view, management, at - timedelta(minutes=5), min(at + timedelta(minutes=5), view.now))
    gaps = [gap for gap in around if gap.start <= at < gap.end]
    machines = [(lane.life, lane.stretches[0]) for lane in lanes(view, management, pool, period, gaps)]
    machines.sort(key=lambda each: list(PAST_STATES).index(each[1].state))
    return {
        "at": at,
        "unwatched": bool(gaps),
        "count": len(machines),
        "states": Counter(stretch.label.lower() for _, stretch in machines).items(),
        "machines": machines[:MOST_LISTED],
        "problems": open_problems(view, at, management, pool),
    }


def mark_moment(figure: Figure, at: datetime) -> None:
    figure.add_shape(type="line", x0=at, x1=at, yref="paper", y0=0, y1=1, line={"color": "var(--accent)"})


def moment_url(visit: Visit, at: datetime) -> str:
    query = visit.query.copy()
    query["at"] = at.isoformat().replace("+00:00", "Z")
    return f"{visit.path}?{query.urlencode(safe=':')}#moment"


def _interest(lane: MachineLane) -> tuple[int, float]:
    """Machines that broke come first, then those that came or went, the latest first."""
    worst = min(list(PAST_STATES).index(each.state) for each in lane.stretches)
    return worst, -lane.stretches[-1].start.timestamp()


def _figure(visit: Visit, pool: PoolKey, shown: list[MachineLane], start: datetime, end: datetime) -> Figure:
    bars: dict[str, list[tuple[int, Stretch]]] = defaultdict(list)
    for number, lane in enumerate(shown):
        for stretch in lane.stretches:
            bars[stretch.state].append((number, stretch))
    figure = Figure(
        height=80 + 22 * len(shown),
        barmode="overlay",
        bargap=0.3,
        showlegend=True,
        xaxis={"type": "date", "range": [start, end], "showgrid": True},
        yaxis={
            "tickvals": list(range(len(shown))),
            "ticktext": [_lane_name(pool, lane) for lane in shown],
            "range": [len(shown) - 0.5, -0.5],
            "showgrid": False,
            "fixedrange": True,
        },
        uirevision=visit.query.urlencode() or "kept",
    )
    for state, (colour, hatching) in _FILLS.items():
        if drawn := bars[state]:
            figure.add_trace(
                "bar",
                name=PAST_STATES[state],
                orientation="h",
                y=[number for number, _ in drawn],
                base=[each.start for _, each in drawn],
                x=[(each.end - each.start) / timedelta(milliseconds=1) for _, each in drawn],
                marker={
                    "color": colour,
                    "pattern": {"shape": hatching},
                    "line": {"color": colour, "width": 1},
                },
                hovertext=[_hover(shown[number], each) for number, each in drawn],
                hoverinfo="text",
                customdata=[moment_url(visit, each.start + (each.end - each.start) / 2) for _, each in drawn],
            )
    return figure


def _lane_name(pool: PoolKey, lane: MachineLane) -> str:
    name = lane.life.name
    own = f"…{name.removeprefix(pool.name)}" if name.startswith(f"{pool.name}-") else name
    return f"{chart_text(shorten(own, 28))} "


def _hover(lane: MachineLane, stretch: Stretch) -> str:
    length = duration((stretch.end - stretch.start).total_seconds())
    return f"{chart_text(lane.life.name)}<br>{stretch.label} for {length}"
