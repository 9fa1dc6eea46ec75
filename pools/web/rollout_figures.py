"""The Plotly charts of rollouts, pool sizes and upgrades."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from os.path import commonprefix
from typing import NamedTuple, Protocol

from pools.history.rollouts.models import Rollout, SizeSample
from pools.history.rollouts.queries import Gap
from pools.history.rollouts.rollout_record import Life, RolloutRecord
from pools.history.rollouts.upgrade_report import Point
from pools.status.progress.progress import Progress
from pools.status.wording import duration, words
from pools.web.charts import Figure, chart_text
from topology.names import shorten

TIMELINE_ROWS = 40
ROW_HEIGHT = 20
MOST_GAPS = 30
STAGE_COLOURS = {"Provisioning": "var(--line-strong)", "Joining": "var(--accent)", "Draining": "var(--muted)"}

Series = Iterable[tuple[datetime, int | None]]


class MarkedAction(Protocol):
    """What a chart shows of an entry in the action log."""

    @property
    def action(self) -> str: ...
    @property
    def author(self) -> str: ...
    @property
    def at(self) -> datetime: ...
    @property
    def written_at(self) -> datetime | None: ...
    def get_absolute_url(self) -> str: ...


class Stage(NamedTuple):
    name: str
    start: datetime
    end: datetime | None  # None while it lasts

    @property
    def seconds(self) -> float | None:
        return (self.end - self.start).total_seconds() if self.end else None


class TimelineRow(NamedTuple):
    name: str
    new: bool
    stages: list[Stage]


def counts_figure(
    record: RolloutRecord, progress: Progress, gaps: list[Gap], end: datetime, height: int = 280
) -> Figure:
    figure, samples = _over_time(height, gaps), record.samples
    _steps(figure, "Old", ((each.at, each.old) for each in samples), gaps, end, colour="var(--muted)")
    _steps(
        figure,
        "Ready",
        ((each.at, each.ready) for each in samples),
        gaps,
        end,
        colour="var(--ok)",
        dash="dot",
    )
    _steps(
        figure, "New", ((each.at, each.new) for each in samples), gaps, end, colour="var(--accent)", width=2.5
    )
    forecast, total = progress.forecast, progress.total
    _count_axis(
        figure, max(filter(None, (1, total, *(n for each in samples for n in (each.old, each.ready)))))
    )
    if forecast and forecast.latest > end:
        earliest, likely = max(forecast.earliest, end), max(forecast.likely, end)
        figure.add_trace(
            "scatter",
            x=[end, earliest, forecast.latest, end],
            y=[progress.updated, total, total, progress.updated],
            name="Likely finish",
            mode="none",
            fill="toself",
            fillcolor="var(--accent)",
            opacity=0.16,
            hoverinfo="skip",
        )
        line = {"color": "var(--accent)", "dash": "dash", "width": 1.5}
        figure.add_trace(
            "scatter",
            x=[end, likely],
            y=[progress.updated, total],
            mode="lines",
            line=line,
            showlegend=False,
            hoverinfo="skip",
        )
    return figure


def timeline_rows(record: RolloutRecord) -> list[TimelineRow]:
    """The timeline's machines, in the order in which they started to change."""
    rows = [
        TimelineRow(name.rpartition("/")[2] or name, life.new, stages)
        for name, life in record.lives.items()
        if (stages := [each for each in _stages(life) if each.end is None or each.end >= record.started_at])
    ]
    return sorted(rows, key=lambda row: (row.stages[0].start, row.name))


def rows_that_fit(rows: list[TimelineRow]) -> list[TimelineRow]:
    """The chart has room for only some: machines still in progress, then the latest."""
    ranked = sorted(range(len(rows)), key=lambda index: (rows[index].stages[-1].end is None, index))
    return [rows[index] for index in sorted(ranked[-TIMELINE_ROWS:])]


def _stages(life: Life) -> Iterator[Stage]:
    cut_short = life.leaving or life.gone
    if life.new and life.created:
        provisioned = life.provisioned or life.ready
        if provisioned is None or provisioned > life.created:
            yield Stage("Provisioning", life.created, provisioned or cut_short)
        if provisioned:
            ready = life.ready or cut_short
            yield Stage("Joining", provisioned, ready and max(ready, provisioned))
    if cut_short:
        yield Stage("Draining", cut_short, life.gone and max(life.gone, cut_short))


def timeline_figure(rows: list[TimelineRow], gaps: list[Gap], end: datetime) -> Figure:
    figure = _over_time(ROW_HEIGHT * len(rows) + 110, gaps).update_layout(hovermode="closest")
    shared = len("-".join(commonprefix([row.name.split("-")[:-1] for row in rows])))  # noqa: RUF071
    names = [chart_text(shorten(f"…{row.name[shared:]}" if shared else row.name, 18)) for row in rows]
    ticks = {"tickmode": "array", "tickvals": list(range(len(rows))), "ticktext": names}
    figure.update_layout(
        xaxis={"showgrid": True}, yaxis={**ticks, "range": [len(rows) - 0.4, -0.6], "showgrid": False}
    )
    for name, colour in STAGE_COLOURS.items():
        points: list[tuple[datetime | None, int | None, str]] = []
        for index, row in enumerate(rows):
            for stage in (each for each in row.stages if each.name == name):
                until = stage.end or max(end, stage.start)
                took = duration((until - stage.start).total_seconds()) + ("" if stage.end else " so far")
                text = f"{chart_text(row.name)}<br>{name}: {took}"
                points += [(stage.start, index, text), (until, index, text), (None, None, "")]
        if points:
            x, y, texts = zip(*points, strict=True)
            # The markers keep a zero-length stage visible.
            marker = {"symbol": "line-ns", "size": 8, "line": {"color": colour, "width": 1.5}}
            line = {"color": colour, "width": 11}
            figure.add_trace(
                "scatter",
                x=x,
                y=y,
                text=texts,
                name=name,
                mode="lines+markers",
                line=line,
                marker=marker,
                hoverinfo="text",
            )
    return figure


def size_figure(
    samples: Sequence[SizeSample],
    rollouts: Sequence[Rollout],
    actions: Sequence[MarkedAction],
    gaps: list[Gap],
    window: tuple[datetime, datetime],
) -> Figure:
    start, end = window
    figure = _over_time(220, gaps).update_layout(hovermode="closest")
    desired = [(max(each.at, start), each.desired) for each in samples]
    ready = [(max(each.at, start), each.ready) for each in samples]
    _steps(figure, "Desired", desired, gaps, end, colour="var(--muted)", dash="dot")
    _steps(figure, "Ready", ready, gaps, end, colour="var(--ok)")
    for rollout in rollouts:
        _band(figure, max(rollout.started_at, start), rollout.ended_at or end, "var(--accent)", 0.1)
    top = max((count or 0 for _, count in (*desired, *ready)), default=0) * 1.15 + 0.3
    _count_axis(figure, top)
    marks = {
        ("Rollout", "triangle-right", "var(--accent)"): [
            (max(each.started_at, start), each.change, each.get_absolute_url()) for each in rollouts
        ],
        ("Action", "diamond", "var(--text)"): [
            (each.written_at or each.at, f"{words(each.action)}, by {each.author}", each.get_absolute_url())
            for each in actions
        ],
    }
    for height, ((name, symbol, colour), points) in zip((top, 0), marks.items(), strict=True):
        if points:
            figure.add_trace(
                "scatter",
                x=[at for at, _, _ in points],
                y=[height] * len(points),
                text=[chart_text(text) for _, text, _ in points],
                customdata=[url for _, _, url in points],
                name=name,
                mode="markers",
                marker={"symbol": symbol, "size": 10, "color": colour},
                hoverinfo="text+x",
                cliponaxis=False,
            )
    return figure


def trend_figure(points: Sequence[Point], version: str, gaps: list[Gap], end: datetime) -> Figure:
    figure = _over_time(260, gaps)
    figure.update_layout(yaxis={"range": [0, 102], "ticksuffix": "%", "tickformat": "d", "dtick": 25})
    shares = (
        (each.at, 100 * each.on // total if (total := each.on + each.behind) else None) for each in points
    )
    name = f"Machines on {version} or later"
    _steps(figure, name, shares, gaps, end, colour="var(--accent)", fill="var(--accent-soft)", width=2.5)
    return figure


def _over_time(height: int, gaps: list[Gap]) -> Figure:
    figure = Figure(
        height=height,
        hovermode="x unified",
        showlegend=True,
        legend={"traceorder": "normal"},
        xaxis={"type": "date", "showgrid": False, "tickangle": 0, "nticks": 6},
        yaxis={"rangemode": "tozero", "fixedrange": True, "tickformat": ",", "ticklabelstandoff": 6},
    )
    for gap in sorted(gaps, key=lambda gap: gap.start - gap.end)[:MOST_GAPS]:
        _band(figure, gap.start, gap.end, "var(--muted)", 0.14)
    if gaps:
        marker = {"symbol": "square", "size": 12, "color": "var(--muted)", "opacity": 0.25}
        figure.add_trace(
            "scatter", x=[None], y=[None], name="Not watched", mode="markers", marker=marker, legendrank=2000
        )
    return figure


def _count_axis(figure: Figure, top: float) -> None:
    """An axis with whole-number ticks. With few machines Plotly would use fractions."""
    figure.update_layout(yaxis={"range": [-0.02 * top, 1.06 * top], "dtick": 1 if top <= 6 else None})


def _band(figure: Figure, start: datetime, end: datetime, colour: str, opacity: float) -> None:
    figure.add_shape(
        type="rect",
        x0=start,
        x1=end,
        yref="paper",
        y0=0,
        y1=1,
        fillcolor=colour,
        opacity=opacity,
        line={"width": 0},
    )


def _steps(
    figure: Figure,
    name: str,
    series: Series,
    gaps: list[Gap],
    end: datetime,
    *,
    colour: str,
    fill: str = "",
    **line: object,
) -> None:
    points = broken_at(list(series), gaps, end)
    if any(value is not None for _, value in points):
        x, y = zip(*points, strict=True)
        line = {"shape": "hv", "color": colour, "width": 2} | line
        area = {"fill": "tozeroy", "fillcolor": fill} if fill else {}
        figure.add_trace("scatter", x=x, y=y, name=name, mode="lines", line=line, **area)


def broken_at(
    points: list[tuple[datetime, int | None]], gaps: list[Gap], end: datetime
) -> list[tuple[datetime, int | None]]:
    """Points for a step chart. Each value lasts until the next or `end`, and the line breaks at gaps."""
    drawn: list[tuple[datetime, int | None]] = []
    ends = [*(at for at, _ in points[1:]), end]
    for (at, value), until in zip(points, ends, strict=False):
        drawn.append((at, value))
        for gap in gaps:
            if at <= gap.start < until:
                drawn += [(gap.start, value), (gap.start, None)]
                drawn += [(gap.end, value)] if gap.end < until else []
        if drawn[-1][1] is not None and until > at:
            drawn.append((until, value))
    return drawn
