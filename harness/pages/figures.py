"""Charts as figures for plotly.js."""

import html
import math
from typing import Any

import numpy as np

from harness.pages.charts import BLUE, PALETTE, Chart, Heatmap, Series, Values

Figure = dict[str, Any]
LONGEST_LABEL = 44
_AXIS = {
    "automargin": True,
    "gridcolor": "#e9ecf0",
    "zeroline": False,
    "linecolor": "#c8ced6",
    "exponentformat": "power",
    "minexponent": 7,
}
_LAYOUT = {
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#3a414a"},
    "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
    "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    "hoverlabel": {"namelength": -1},
    "barmode": "group",
    "bargap": 0.15,
}


def figure(chart: Chart | Heatmap) -> Figure:
    return _heatmap(chart) if isinstance(chart, Heatmap) else _chart(chart)


def _text(text: str) -> str:
    """plotly reads tags in any label, and a user's text must stay text."""
    return html.escape(text, quote=False)


def _short(text: str, longest: int = LONGEST_LABEL) -> str:
    return _text(text if len(text) <= longest else f"{text[: longest - 12]}…{text[-11:]}")


def _are_labels(values: Values) -> bool:
    return len(values) > 0 and isinstance(values[0], str)


def _plain(values: Values) -> list[Any]:
    if _are_labels(values):
        return list(map(_text, values))
    numbers = np.asarray(values, dtype=np.float64)
    sizes = np.abs(known := numbers[np.isfinite(numbers)])
    # Five digits of the smallest, or of their range: the page stays small, and timestamps stay apart.
    finest = min(np.ptp(known) or np.inf, sizes[sizes > 0].min()) if sizes.any() else 1
    digits = max(4 - int(np.floor(np.log10(finest))), 0)
    return [round(each, digits) if math.isfinite(each) else None for each in numbers.tolist()]


def _label_axis(labels: list[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(labels))
    named = {"tickvals": list(map(_text, distinct)), "ticktext": list(map(_short, distinct))}
    return {"type": "category", "categoryarray": named["tickvals"], "tickmode": "array", **named}


def _trace(series: Series, colour: str, sideways: bool) -> Figure:
    trace: Figure = {
        "x": _plain(series.x),
        "y": _plain(series.y),
        "name": _text(series.name),
        "yaxis": f"y{series.panel + 1}",
    }
    trace |= {"hovertext": list(map(_text, series.notes))} if series.notes else {}
    if series.span:
        values, (low, high) = np.asarray(series.x if sideways else series.y), map(np.asarray, series.span)
        bars = {"array": _plain(high - values), "arrayminus": _plain(values - low), "color": colour, "width": 0}
        trace["error_x" if sideways else "error_y"] = {"type": "data", "symmetric": False, **bars}
    if series.kind == "bars":
        return trace | {"type": "bar", "marker": {"color": colour}, "orientation": "h" if sideways else "v"}
    if series.kind in ("points", "ticks"):
        marker = {"color": colour, "size": 8 if series.sizes is None else _plain(series.sizes), "line": {"width": 0}}
        ticks = (
            {"symbol": "line-ns", "size": 16, "line": {"width": 2, "color": colour}} if series.kind == "ticks" else {}
        )
        return trace | {"type": "scatter", "mode": "markers", "marker": marker | ticks}
    line = {"color": colour, "width": 1.6, "dash": "dot" if series.kind == "dashes" else "solid"}
    line["shape"] = "hv" if series.kind == "steps" else "linear"
    return trace | {"type": "scatter", "mode": "lines" if len(series.x) > 1 else "markers", "line": line}


def _chart(chart: Chart) -> Figure:
    names = list(dict.fromkeys(series.name for series in chart.series))
    traces, seen = [], {""}
    for series in chart.series:
        trace = _trace(series, series.colour or PALETTE[names.index(series.name) % len(PALETTE)], chart.sideways)
        traces.append(trace | {"showlegend": series.name not in seen, "legendgroup": trace["name"]})
        seen.add(series.name)

    panels, scale = (
        len(chart.y_titles),
        {"type": "log", "tickformat": "~g", "minorloglabels": "complete", "nticks": 6} if chart.logarithmic else {},
    )
    x_labels, y_labels = (
        [label for series in chart.series if _are_labels(values := getattr(series, side)) for label in values]
        for side in "xy"
    )
    x_axis = _AXIS | {"title": {"text": _short(chart.x_title, 70)}, "anchor": f"y{panels}"}
    layout: Figure = {"xaxis": x_axis | (_label_axis(x_labels) if x_labels else scale if chart.sideways else {})}
    heights = np.array([max(230, 15 * len(chart.y_labels)), *[85] * (panels - 1)])
    tops = 1 - np.cumsum([0, *heights]) / heights.sum()
    for panel, title in enumerate(chart.y_titles):
        axis = _AXIS | {"domain": [max(tops[panel + 1] + 24 / heights.sum() * (panel < panels - 1), 0), tops[panel]]}
        if panel:  # a low panel has no room for a name on its side
            note = {
                "text": _short(title),
                "xref": "paper",
                "x": 0,
                "yref": "paper",
                "y": tops[panel],
                "yanchor": "bottom",
            }
            layout.setdefault("annotations", []).append(note | {"showarrow": False})
            axis["nticks"] = 4
        else:
            axis |= {"title": {"text": _short(title, 36)}}
            axis |= _label_axis(y_labels) | {"autorange": "reversed"} if y_labels else scale
            if chart.y_labels:
                axis |= {"tickvals": list(range(len(chart.y_labels))), "ticktext": list(map(_short, chart.y_labels))}
        layout[f"yaxis{panel + 1 if panel else ''}"] = axis
    height = 90 + 22 * max(len(set(y_labels)), 3) if chart.sideways else 60 + int(heights.sum())
    return {"data": traces, "layout": _LAYOUT | layout | {"height": height, "showlegend": len(seen) > 2}}


def _heatmap(chart: Heatmap) -> Figure:
    trace = {
        "type": "heatmap",
        "x": _plain(chart.columns),
        "y": _plain(chart.rows),
        "z": list(map(_plain, chart.shade)),
        "text": [list(map(_text, row)) for row in chart.text],
        "texttemplate": "%{text}",
        "hoverinfo": "x+y+text",
        "hoverongaps": False,
        "colorscale": [[0, "#f3f6fa"], [1, BLUE]],
        **{"zmin": 0, "zmax": 1, "showscale": False, "xgap": 2, "ygap": 2},
    }
    plain = _AXIS | {"showgrid": False}
    layout = {
        "xaxis": plain | _label_axis(list(chart.columns)) | {"title": {"text": _text(chart.x_title)}},
        "yaxis": plain
        | _label_axis(list(chart.rows))
        | {"title": {"text": _text(chart.y_title)}, "autorange": "reversed"},
        "height": 120 + (26 if len(chart.rows) > 8 else 40) * len(chart.rows),
    }
    return {"data": [trace], "layout": _LAYOUT | layout}
