"""Draws chart specs with matplotlib, for reports and files."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_rgb
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch, Rectangle

from dpplan.display.charts.spec import GUIDE_COLOUR, PALETTE, Axis, Chart, Figure, Series, TileMap
from dpplan.display.formatting import number

_WIDTH = 6.7  # inches: a report's line
_LINE = 100  # characters that fit across it
_MARKERS = "osD^Xv*P"
_HATCHES = ("", "//", "..", "\\\\", "xx")
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "hatch.color": "white",
    "svg.hashsalt": "dpplan",
}
# matplotlib's settings are global, and it is not safe across threads.
_DRAWING = threading.Lock()

Legend = list[tuple[Artist, str]]


def _wrapped(text: str, width: int, lines: int = 2) -> str:
    # SVG is XML, which can't hold control characters.
    text = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.fill(text, width, max_lines=lines, placeholder="…")


def _categories(chart: Chart, along: str) -> list[str]:
    values = (v for series in chart.series for v in np.asarray(getattr(series, along)).tolist())
    return list(dict.fromkeys(v for v in values if isinstance(v, str)))


def _positions(values: Any, categories: list[str]) -> Any:
    if categories:
        return np.array([categories.index(v) for v in np.asarray(values).tolist()], dtype=float)
    return np.asarray(values, dtype=float)


def _draw_series(axes: Axes, series: Series, index: int, x: Any, y: Any, width: float) -> Artist:
    colour, marker = PALETTE[index % len(PALETTE)], _MARKERS[index % len(_MARKERS)]
    handle: Artist
    if series.style == "bars":
        look: Any = {"facecolor": colour, "hatch": _HATCHES[index % len(_HATCHES)], "alpha": 0.8}
        axes.bar(x, y, width, **look)
        handle = Patch(**look)
    else:
        joined = series.style == "line"
        (handle,) = axes.plot(
            x,
            y,
            color=colour,
            linestyle="-" if joined else "none",
            marker=marker,
            markersize=4,
            markevery=len(x) // 20 if joined and len(x) > 40 else None,
        )
    if series.low is not None and series.high is not None:
        low, high = np.asarray(series.low, dtype=float), np.asarray(series.high, dtype=float)
        if series.style == "line":
            axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
        else:
            ink = "#333333" if series.style == "bars" else colour
            middle, half = (low + high) / 2, np.abs(high - low) / 2
            axes.errorbar(x, middle, half, fmt="none", ecolor=ink, elinewidth=1, capsize=2)
    return handle


def _tick(value: float, percent: bool) -> str:
    if percent:
        return f"{number(100 * value, 6)}%"
    if abs(value) >= 1e12:
        return f"{value:.6g}"
    for size, suffix in ((1e9, "B"), (1e6, "M")):
        if abs(value) >= size:
            return f"{value / size:.6g}{suffix}"
    return number(value, 6)


def _numeric_axis(axes: Axes, name: str, axis: Axis) -> None:
    ticks = getattr(axes, f"{name}axis")
    if axis.log:
        if getattr(axes.dataLim, f"{name}1") <= 0:
            axes.set(**{f"{name}lim": (1, 10)})  # nothing to draw
        axes.set(**{f"{name}scale": "log"})
    if axis.span:
        axes.set(**{f"{name}lim": axis.span})
    if axis.log:
        low, high = sorted(ticks.get_view_interval())
        decades = math.log10(high / low)
        if decades < 0.8:  # too short for more than three of the ticks 1, 2 and 5
            ticks.set_major_locator(ticker.AutoLocator())
        elif decades < 3:
            ticks.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ticks.set_minor_locator(ticker.NullLocator())
    ticks.set_major_formatter(lambda value, _: _tick(value, axis.percent))
    ticks.grid(True)


def _name_columns(axes: Axes, names: Sequence[str]) -> float:
    """Labels the x axis, and gives the extra height that the labels need."""
    room = (_LINE - 15) // max(len(names), 1)
    longest = max((len(word) for name in names for word in name.split()), default=0)
    if longest <= room and all(len(name) <= 2 * room for name in names):
        axes.set_xticks(range(len(names)), [_wrapped(name, max(room, 2), 3) for name in names])
        return 0
    # A term's level comes last, so a long name loses its middle.
    short = [_wrapped(n if len(n) <= 40 else f"{n[:17]}…{n[-22:]}", 40) for n in names]
    axes.set_xticks(range(len(names)), short, rotation=40, ha="right", rotation_mode="anchor")
    axes.tick_params(axis="x", labelsize=7 if len(names) <= 35 else 5)
    return 0.035 * max(map(len, short))


def _guides(axes: Axes, chart: Chart) -> None:
    note: Any = {"textcoords": "offset points", "fontsize": 7.5, "color": "#444444"}
    note["bbox"] = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    left, right = axes.get_xlim()
    across = axes.get_xaxis_transform()
    for band in chart.bands:
        start, end = max(band.start, left), min(band.end, right)
        if start < end:
            axes.axvspan(start, end, color=GUIDE_COLOUR, alpha=0.18, linewidth=0)
            middle = math.sqrt(start * end) if chart.x.log else (start + end) / 2
            label = _wrapped(band.label, 22, 3)
            axes.annotate(label, (middle, 0), (0, 3), across, ha="center", va="bottom", **note)
    upright = 0
    for rule in chart.rules:
        label = _wrapped(rule.label, 50)
        if rule.axis == "y":
            place = axes.get_yaxis_transform()
            axes.annotate(label, (1, rule.value), (-2, 3), place, ha="right", va="bottom", **note)
            continue
        share = axes.transLimits.transform(axes.transScale.transform((rule.value, 1)))[0]
        side, offset = ("right", -3) if share > 0.6 else ("left", 3)
        drop = (offset, -2 - 11 * upright)
        axes.annotate(label, (rule.value, 1), drop, across, ha=side, va="top", **note)
        upright += 1
    axes.set_xlim(left, right)


def _chart(axes: Axes, chart: Chart) -> tuple[Legend, float]:
    columns, rows = _categories(chart, "x"), _categories(chart, "y")
    # Like Plotly, set bars and points side by side within a category.
    side_by_side = [i for i, s in enumerate(chart.series) if columns and s.style != "line"]
    legend: Legend = []
    for index, series in enumerate(chart.series):
        x, y = _positions(series.x, columns), _positions(series.y, rows)
        gaps = np.diff(np.unique(x[np.isfinite(x)]))
        width = 0.97 * gaps.min() if gaps.size else 0.8
        if index in side_by_side:
            width = 0.8 / len(side_by_side)
            x = x - 0.4 + width * (side_by_side.index(index) + 0.5)
        legend.append((_draw_series(axes, series, index, x, y, width), series.name))
        # The axis spans every x, also where all the series have a gap.
        axes.update_datalim(np.column_stack([x, np.ones_like(x)]), updatey=False)
    axes.autoscale_view()
    for rule in chart.rules:
        draw = axes.axvline if rule.axis == "x" else axes.axhline
        draw(rule.value, color=GUIDE_COLOUR, linestyle="--", linewidth=1)
    height = 2.6  # inches
    for name, axis, categories in (("x", chart.x, columns), ("y", chart.y, rows)):
        if not categories:
            _numeric_axis(axes, name, axis)
    if columns:
        height += _name_columns(axes, columns)
        axes.set_xlim(-0.5, len(columns) - 0.5)
    if rows:
        axes.set_yticks(range(len(rows)), [_wrapped(row, 36) for row in rows])
        height = min(max(height, 0.24 * len(rows) + 0.8), 7.5)
    axes.set(xlabel=_wrapped(chart.x.label, 85), ylabel=_wrapped(chart.y.label, 32, 3))
    _guides(axes, chart)
    return legend if len(legend) > 1 else [], height


def _tile_map(axes: Axes, tiles: TileMap) -> tuple[Legend, float]:
    for tile in tiles.tiles:
        corner = (tile.column - 0.48, tile.row - 0.47)
        axes.add_patch(Rectangle(corner, 0.96, 0.94, facecolor=tile.kind.colour))
        luma = np.dot(to_rgb(tile.kind.colour), (0.3, 0.6, 0.1))  # Rec. 601's weights, rounded
        ink = "white" if luma < 0.5 else "black"
        axes.text(tile.column, tile.row, tile.kind.mark, ha="center", va="center", color=ink)
    extra = _name_columns(axes, tiles.columns)
    axes.set_yticks(range(len(tiles.rows)), [_wrapped(row, 36) for row in tiles.rows])
    axes.set(xlim=(-0.5, len(tiles.columns) - 0.5), ylim=(-0.5, len(tiles.rows) - 0.5))
    axes.set(xlabel=_wrapped(tiles.x_label, 85), ylabel=_wrapped(tiles.y_label, 40))
    kinds = dict.fromkeys(tile.kind for tile in tiles.tiles)
    legend: Legend = [(Patch(facecolor=k.colour), f"{k.mark} {k.name}") for k in kinds]
    return legend, min(max(2.6, 0.24 * len(tiles.rows) + 0.8), 7) + extra


def _draw(figure: Figure) -> matplotlib.figure.Figure:
    canvas = matplotlib.figure.Figure(dpi=72)  # SVG's own
    FigureCanvasSVG(canvas)
    axes = canvas.add_subplot()
    legend, height = _chart(axes, figure) if isinstance(figure, Chart) else _tile_map(axes, figure)
    if legend:
        names = [_wrapped(name, _LINE - 10) for _, name in legend]
        longest = max(len(line) for name in names for line in name.split("\n"))
        across = min(len(names), _LINE // (longest + 8))
        handles = [handle for handle, _ in legend]
        canvas.legend(handles, names, loc="outside lower center", ncols=across, frameon=False)
        lines = max(name.count("\n") + 1 for name in names)
        height += 0.18 * lines * math.ceil(len(names) / across)
    if figure.title:
        title = _wrapped(figure.title, 80, 3)
        canvas.suptitle(title, x=0.005, ha="left", fontsize=9, fontweight="bold")
        height += 0.17 * (title.count("\n") + 1)
    canvas.set_size_inches(_WIDTH, height)
    # A figure that keeps a layout engine is drawn twice when it is saved.
    ConstrainedLayoutEngine().execute(canvas)
    return canvas


def to_svg(figure: Figure) -> str:
    """The figure with its title. Letters are outlines, so it needs no font."""
    output = io.StringIO()
    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The warning would copy a user's text into the server's log.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        _draw(figure).savefig(output, format="svg", metadata={"Date": None, "Creator": None})
    return output.getvalue()
