"""What a chart shows, as plain data. `figures` draws it in a page, and `pictures` as a file for MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

BLUE, ORANGE, GREEN, PURPLE, RED, GREY, BLACK = (
    "#2f6fbd",
    "#e8812c",
    "#3a9a5c",
    "#8a5cb8",
    "#c9413e",
    "#a3a9b1",
    "#22262b",
)
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, "#2aa5b5", "#b8922a", "#7b8794")
MOST_POINTS, BINS = 1200, 40

Values = Sequence[Any] | np.ndarray  # numbers, or labels


@dataclass(frozen=True)
class Series:
    name: str  # in the legend, unless it is empty
    x: Values
    y: Values
    kind: Literal["line", "dashes", "steps", "points", "ticks", "bars"] = "line"
    colour: str | None = None
    panel: int = 0
    span: tuple[Values, Values] | None = None  # an interval around each value
    notes: Sequence[str] = ()  # shown on hovering
    sizes: Values | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    series: Sequence[Series]
    x_title: str = ""
    y_titles: Sequence[str] = ("",)  # one for each panel; they share the x axis, and the first is at the top
    sideways: bool = False  # whether y holds labels, and x their values
    logarithmic: bool = False  # of the values
    wide: bool = False
    y_labels: Sequence[str] = ()  # in the first panel, what the numbers 0, 1, 2 and so on stand for


@dataclass(frozen=True)
class Heatmap:
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    shade: np.ndarray  # from 0 to 1; NaN for an empty cell
    text: Sequence[Sequence[str]]
    x_title: str = ""
    y_title: str = ""
    wide: bool = False


def envelope(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A long line with few points, which keep its extremes."""
    if len(x) <= MOST_POINTS:
        return x, y
    starts = np.linspace(0, len(x), MOST_POINTS // 2, endpoint=False).astype(int)
    return np.repeat(x[starts], 2), np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]).ravel()


def histogram(title: str, samples: dict[str, np.ndarray], x_title: str) -> Chart:
    """The share of each sample in each bin. The outermost bins also hold the thousandth that lies beyond them."""
    samples = {name: values[~np.isnan(values)] for name, values in samples.items() if not np.isnan(values).all()}
    everything = np.concatenate([*samples.values(), [0.0][len(samples) :]]).astype(np.float64)
    centres, series = np.unique(everything), []
    if len(centres) > BINS:
        low, high = np.quantile(everything, [0.001, 0.999])
        centres = np.linspace(low, high, BINS) if low < high else np.linspace(centres[0], centres[-1], BINS)
    for (name, values), colour in zip(samples.items(), PALETTE, strict=False):
        counts = np.bincount(np.searchsorted((centres[1:] + centres[:-1]) / 2, values), minlength=len(centres))
        x = [f"{centre:.6g}" for centre in centres] if len(centres) <= 6 else centres
        series.append(Series(name, x, 100 * counts / len(values), "bars", colour))
    return Chart(title, series, x_title, ("%",))


def span_decades(values: np.ndarray) -> bool:
    """Whether they differ so much that only a logarithmic axis shows them all."""
    return bool(len(values) and values.min() > 0 and values.max() > 20 * values.min())
