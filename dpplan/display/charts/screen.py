"""Draws chart specs with Plotly."""

import html
import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import plotly.graph_objects as go

from dpplan.display.charts.spec import (
    GUIDE_COLOUR,
    PALETTE,
    Axis,
    Chart,
    Figure,
    Rule,
    Series,
    TileMap,
)

_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star", "cross")
_PATTERNS = ("", "/", ".", "\\", "x")
_LABEL_ROW = 0.1  # of the plot's height

Spec = dict[str, Any]


def _literal(text: str) -> str:
    # Plotly reads a subset of HTML in every label.
    return html.escape(text, quote=False)


def _values(values: Any) -> list[Any]:
    return [_literal(v) if isinstance(v, str) else v for v in np.asarray(values).tolist()]


def _position(axis: Axis, value: float) -> float:
    return math.log10(value) if axis.log else value


def _axis(axis: Axis, values: list[Any]) -> Spec:
    spec: Spec = {"title": {"text": _literal(axis.label)}, "automargin": True}
    if any(isinstance(value, str) for value in values):
        return spec | {"type": "category"}
    # Plotly's default writes a million as 1M, but also 0.0002 as 200μ.
    sizes = [
        abs(value) for value in (*values, *(axis.span or ())) if value and math.isfinite(value)
    ]
    reference = min(sizes, default=1) if axis.log else max(sizes, default=1) / 100
    spec["exponentformat"] = "B" if reference >= 0.01 else "none" if reference > 1e-8 else "e"
    if axis.log:
        spec |= {"type": "log", "minorloglabels": "complete"}
        if axis.span and 8 < axis.span[1] / axis.span[0] < 100:
            spec["dtick"] = "D2"  # 1, 2 and 5: Plotly would label every digit
    if axis.percent:
        spec["tickformat"] = ".3~%"
    if axis.span:
        spec["range"] = [_position(axis, end) for end in axis.span]
    return spec


def _traces(series: Series, index: int) -> list[Spec]:
    colour = PALETTE[index % len(PALETTE)]
    x, y = _values(series.x), _values(series.y)
    trace: Spec = {"name": _literal(series.name), "x": x, "y": y, "legendgroup": str(index)}
    if series.style == "bars":
        pattern = {"shape": _PATTERNS[index % len(_PATTERNS)], "fillmode": "overlay"}
        trace |= {"type": "bar", "marker": {"color": colour, "pattern": pattern}, "opacity": 0.8}
    else:
        line_mode = "lines+markers" if len(x) <= 40 else "lines"
        trace |= {
            "type": "scatter",
            "mode": line_mode if series.style == "line" else "markers",
            "line": {"color": colour, "width": 2.5},
            "marker": {"color": colour, "symbol": _SYMBOLS[index % len(_SYMBOLS)], "size": 7},
        }
    if series.low is None or series.high is None:
        return [trace]
    centre, low, high = (np.asarray(v, dtype=float) for v in (series.y, series.low, series.high))
    if series.style != "line":
        errors = {"array": (high - centre).tolist(), "arrayminus": (centre - low).tolist()}
        ink = GUIDE_COLOUR if series.style == "bars" else colour  # which shows on light and dark
        return [trace | {"error_y": errors | {"thickness": 1.5, "width": 3, "color": ink}}]
    outline: list[tuple[Any, float | None]] = []
    known = np.flatnonzero(np.isfinite(low + high))
    for stretch in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        outline += [(x[i], low[i]) for i in stretch] + [(x[i], high[i]) for i in stretch[::-1]]
        outline.append((None, None))
    band = {
        "type": "scatter",
        "x": [point[0] for point in outline],
        "y": [point[1] for point in outline],
        "mode": "none",
        "fill": "toself",
        "fillcolor": colour,
        "opacity": 0.18,
        "hoverinfo": "skip",
        "showlegend": False,
        "legendgroup": str(index),
    }
    return [band, trace]


def _share_along(chart: Chart, rule: Rule) -> float:
    """About where a rule lies on its axis, from 0 to 1."""
    axis = chart.x if rule.axis == "x" else chart.y
    drawn = [v for series in chart.series for v in _values(getattr(series, rule.axis))]
    numbers = [
        v
        for v in (rule.value, *drawn)
        if not isinstance(v, str) and math.isfinite(v) and (v > 0 or not axis.log)
    ]
    low, high = (_position(axis, end) for end in axis.span or (min(numbers), max(numbers)))
    return (_position(axis, rule.value) - low) / (high - low) if high > low else 0.5


def _free_rows(chart: Chart) -> Iterator[float]:
    """The tops of the rows in which an upright rule's label overprints no other."""
    levels = [_share_along(chart, rule) for rule in chart.rules if rule.axis == "y"]
    tops = (1 - row * _LABEL_ROW for row in count())
    return (top for top in tops if all(abs(top - _LABEL_ROW - at) > _LABEL_ROW for at in levels))


def _guides(chart: Chart) -> list[Spec]:
    shapes: list[Spec] = []
    for band in chart.bands:
        shapes.append(
            {"type": "rect", "x0": band.start, "x1": band.end, "yref": "paper", "y0": 0, "y1": 1}
            | {"fillcolor": "rgba(128,128,128,0.18)", "line": {"width": 0}, "layer": "below"}
            | {"label": {"text": _literal(band.label), "textposition": "bottom center"}}
        )
    rows = _free_rows(chart)
    for rule in chart.rules:
        along = "y" if rule.axis == "x" else "x"
        place: Spec = {"type": "line", f"{rule.axis}0": rule.value, f"{rule.axis}1": rule.value}
        place |= {f"{along}ref": "paper", f"{along}0": 0, f"{along}1": 1}
        shapes.append(place | {"line": {"color": GUIDE_COLOUR, "dash": "dash", "width": 1.5}})
        label: Spec = {"text": _literal(rule.label), "textposition": "end", "yanchor": "bottom"}
        if rule.axis == "x":  # level text, on the side with room
            side = "right" if _share_along(chart, rule) > 0.7 else "left"
            label |= {"textangle": 0, "yanchor": "top", "xanchor": side}
            place["y1"] = next(rows)
        shapes.append(place | {"line": {"width": 0}, "label": label})
    return shapes


def _chart(chart: Chart) -> tuple[list[Spec], Spec]:
    traces = [t for index, series in enumerate(chart.series) for t in _traces(series, index)]
    x_axis = _axis(chart.x, [v for trace in traces for v in trace["x"][:1]])
    categories = x_axis.get("type") == "category"
    has_lines = any(series.style == "line" for series in chart.series)
    return traces, {
        "xaxis": x_axis,
        "yaxis": _axis(chart.y, [v for trace in traces for v in trace["y"][:1]]),
        "shapes": _guides(chart),
        "showlegend": len(chart.series) > 1,
        "barmode": "group" if categories else "overlay",
        "scattermode": "group" if categories and not has_lines else "overlay",
        "bargap": 0.2 if categories else 0.03,
    }


def _tile_map(tiles: TileMap) -> tuple[list[Spec], Spec]:
    traces: list[Spec] = []
    for kind in dict.fromkeys(tile.kind for tile in tiles.tiles):
        own = [tile for tile in tiles.tiles if tile.kind == kind]
        traces.append(
            {
                "type": "bar",
                "name": _literal(f"{kind.mark} {kind.name}"),
                "x": [tile.column for tile in own],
                "base": [tile.row - 0.47 for tile in own],
                "y": [0.94] * len(own),
                "width": 0.96,
                "marker": {"color": kind.colour},
                "text": [kind.mark] * len(own),
                "textposition": "inside",
                "insidetextanchor": "middle",
                "textangle": 0,
                "hovertext": [_literal(tile.note) for tile in own],
                "hoverinfo": "text",
            }
        )

    def axis(label: str, names: tuple[str, ...]) -> Spec:
        return {
            "title": {"text": _literal(label)},
            "tickvals": list(range(len(names))),
            "ticktext": _values(names),
            "range": [-0.5, len(names) - 0.5],
            "showgrid": False,
            "zeroline": False,
            "automargin": True,
        }

    return traces, {
        "xaxis": axis(tiles.x_label, tiles.columns),
        "yaxis": axis(tiles.y_label, tiles.rows),
        "barmode": "overlay",
        "showlegend": True,
    }


def to_plotly(figure: Figure) -> go.Figure:
    """The figure without its title, which a page sets above it so that it can wrap."""
    traces, layout = _chart(figure) if isinstance(figure, Chart) else _tile_map(figure)
    layout |= {
        "height": 340 if isinstance(figure, Chart) else 480,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.01, "traceorder": "normal"},
        "font": {"size": 14},
        "template": {},
    }
    return go.Figure(traces, layout)
