"""The fleet's composition: a map of its pools, and its mix of versions and providers."""

import functools
import textwrap
from collections import Counter
from typing import Any

from django.urls import reverse

from pools.fleet.contents import PoolRow
from pools.fleet.listing import FACETS, select, version_order
from pools.status.health.findings import Health
from pools.status.wording import counted, listed
from pools.web.charts import Figure, chart_text
from pools.web.links import pool_url
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.visit import Visit
from topology.records.versions import plain_version

# More tiles than this are too small to see, so the smallest and healthiest pools share one.
MOST_TILES = 500
MOST_BARS = 8
_TONES = {Health.HEALTHY: "ok", Health.PROGRESSING: "busy", Health.DEGRADED: "warn", Health.FAILED: "bad"}
# A small tile has no room for words, and colour must not be the only sign.
_HATCHING = {"warn": "/", "bad": "x", "busy": "."}


@live_page(Audience.SCOPES)
def fragment(visit: Visit) -> Declared:
    view = visit.view
    fleet = inputs.fleet_input(view)
    return [
        Section("fleet/_composition.html", [fleet], lambda: _context(select(view.fleet.pools, visit.query)))
    ]


def address(visit: Visit) -> str:
    """With the filters of the fleet page that its totals follow, which are all but health."""
    names = [name for name in (*FACETS, "q") if name != "health" and visit.query.get(name)]
    return visit.with_selector(
        reverse("fleet-composition", query={name: visit.query[name] for name in names})
    )


def _context(pools: list[PoolRow]) -> dict[str, Any]:
    versions: Counter[str] = Counter()
    providers: Counter[str] = Counter()
    for row in pools:
        providers[row.summary.provider] += row.summary.total
        for version, count in row.summary.versions.items():
            versions[plain_version(version)] += count
    by_version = sorted((+versions).items(), key=lambda each: version_order(each[0]), reverse=True)
    if unreported := providers.total() - versions.total():
        by_version.append(("Not reported", max(unreported, 0)))
    healths = Counter(row.summary.health for row in pools)
    return {
        "map": _map(pools),
        "map_text": "Pools by size and health: "
        + listed([f"{n} {health}" for health, n in healths.items()], 9),
        "healths": [health for health in Health if healths[health]],
        "mixes": [
            {"id": name, "figure": _bars(counts), "text": listed([f"{n} on {key}" for key, n in counts], 20)}
            for name, counts in (("version", by_version), ("provider", (+providers).most_common()))
        ],
    }


def _map(pools: list[PoolRow]) -> Figure:
    def size(row: PoolRow) -> int:
        return max(row.summary.total, row.summary.desired or 0)

    pools = sorted(pools, key=lambda row: (row.summary.health.rank, -size(row)))
    shown, rest = pools[:MOST_TILES], pools[MOST_TILES:]
    tiles = [
        (
            f"{row.management}/{'/'.join(row.summary.key)}",
            _wrapped(row.summary.name),
            f"{row.summary.health.capitalize()}<br>{counted(size(row), 'machine')}",
            max(size(row), 1),
            _TONES.get(row.summary.health, ""),
            pool_url(row.management, row.summary.key),
        )
        for row in shown
    ]
    if rest:
        machines = sum(map(size, rest))
        tiles.append(
            ("rest", counted(len(rest), "more pool"), counted(machines, "machine"), machines, "", "")
        )
    ids, labels, texts, sizes, tones, links = zip(*tiles, strict=True) if tiles else [()] * 6
    margin = dict.fromkeys("tlrb", 0)
    return Figure(height=340, margin=margin, uniformtext={"minsize": 10, "mode": "hide"}).add_trace(
        "treemap",
        ids=[chart_text(id) for id in ids],
        labels=labels,
        parents=[""] * len(ids),
        values=sizes,
        text=texts,
        customdata=links,
        marker={
            "colors": [f"var(--{tone}-tile)" if tone else "var(--line)" for tone in tones],
            "pattern": {
                "shape": [_HATCHING.get(tone, "") for tone in tones],
                "fillmode": "overlay",
                "fgcolor": "var(--surface)",
                "fgopacity": 0.25,
                "size": 9,
            },
            "line": {"color": "var(--surface)", "width": 1},
            "pad": dict.fromkeys("tlrb", 0),
            "cornerradius": 4,
        },
        tiling={"pad": 2},
        textfont={"color": "var(--text)", "size": 12},
        hovertemplate="%{label}<br>%{text}<extra></extra>",
        pathbar={"visible": False},
    )


@functools.lru_cache(maxsize=4 * MOST_TILES)
def _wrapped(name: str) -> str:
    return "<br>".join(map(chart_text, textwrap.wrap(name, 14)))


def _bars(counts: list[tuple[str, int]]) -> Figure:
    if len(counts) > MOST_BARS:
        counts = [*counts[: MOST_BARS - 1], ("Other", sum(count for _, count in counts[MOST_BARS - 1 :]))]
    return Figure(
        height=16 + 24 * max(len(counts), 1),
        bargap=0.45,
        margin={"l": 96, "r": 48},
        xaxis={"visible": False, "fixedrange": True},
        yaxis={
            "type": "category",
            "autorange": "reversed",
            "fixedrange": True,
            "showgrid": False,
            "ticksuffix": "  ",
        },
    ).add_trace(
        "bar",
        y=[chart_text(name) for name, _ in counts],
        x=[count for _, count in counts],
        orientation="h",
        marker={"color": "var(--accent)", "cornerradius": 3},
        texttemplate="%{x:,}",
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
