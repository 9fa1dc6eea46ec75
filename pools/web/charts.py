"""The shared style of Plotly figures. static/js/charts.js draws them.

Write colours as "var(--ok)" and times as aware datetimes: the browser applies its theme and its time zone.
"""

import functools
import html
import re
from importlib.resources import files
from typing import Any, Self

import msgspec

_AXIS = {
    "gridcolor": "var(--line)",
    "linecolor": "var(--line-strong)",
    "zeroline": False,
    "automargin": True,
}
_LAYOUT = {
    "font": {"color": "var(--muted)", "size": 12},
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "margin": {"l": 4, "r": 8, "t": 8, "b": 4},
    "hoverlabel": {
        "bgcolor": "var(--surface)",
        "bordercolor": "var(--line-strong)",
        "font": {"color": "var(--text)"},
    },
    "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
    "uirevision": "kept",  # so that zoom survives an update
}


class Figure:
    """Plotly's figure format as plain data.

    `plotly.graph_objects` checks each value as it is set, which takes several times as long as the rest of a
    page. The tests have it check the finished figures instead.
    """

    def __init__(self, **layout: object) -> None:
        self._traces: list[dict[str, object]] = []
        self._layout = _merged(_LAYOUT, layout)

    def add_trace(self, type: str, **trace: object) -> Self:
        self._traces.append({"type": type, **trace})
        return self

    def add_shape(self, **shape: object) -> Self:
        return self.update_layout(shapes=[*self._layout.get("shapes", ()), shape])

    def update_layout(self, **layout: object) -> Self:
        self._layout = _merged(self._layout, layout)
        return self

    def to_json(self) -> str:
        return msgspec.json.encode({"data": self._traces, "layout": self._layout}).decode()


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """None leaves a setting as it was."""
    return old | {
        name: _merged(old.get(name, {}), value) if isinstance(value, dict) else value
        for name, value in new.items()
        if value is not None
    }


@functools.cache
def map_style_id() -> str:
    """Plotly injects a stylesheet for maps, which our CSP forbids, unless an element has this id."""
    bundle = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    found = re.search(rb'getElementById\("([0-9a-f]{64})"\)', bundle)
    return found[1].decode() if found else "no-map-style"


def chart_text(text: str) -> str:
    """Plotly reads tags and %{...} in labels, so text from a cluster or a user must pass through here."""
    return html.escape(text, quote=False).replace("%", "&#37;")
