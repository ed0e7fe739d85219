"""A page of sections, as one HTML file that needs nothing else and can request nothing."""

import importlib.resources
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.pages.charts import Chart, Heatmap
from harness.pages.figures import figure


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    alignments: str  # < or > for each column
    marked: Sequence[bool] = ()


@dataclass(frozen=True)
class Section:
    title: str
    about: str = ""
    charts: Sequence[Chart | Heatmap] = ()
    tables: Sequence[Table] = ()
    points: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    simulated: bool
    facts: Sequence[tuple[str, str]]  # a value, and what it is
    warnings: Sequence[str]
    sections: Sequence[Section]

    def html(self) -> str:
        import jinja2

        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
        )
        sections = [each for each in self.sections if each.charts or each.tables or each.points]
        return templates.get_template("page.html").render(
            page=self,
            commands=re.compile("`(harness [^`]*)`"),
            sections=sections,
            figures=[figure(chart) for section in sections for chart in section.charts],
            plotly=(importlib.resources.files("plotly") / "package_data/plotly.min.js").read_text(encoding="utf-8"),
        )


def number(value: float | None, style: str = "#.4g") -> str:
    return "" if value is None or value != value else f"{value:{style}}".removesuffix(".")
