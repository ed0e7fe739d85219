"""Charts of lines and points as small picture files, which MLflow shows."""

from pathlib import Path

from harness.pages.charts import PALETTE, Chart

_STYLES = {"points": ".", "ticks": "|", "dashes": ":"}


def save_picture(chart: Chart, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):  # a $ in a name is no formula
        figure = Figure((7, 3.8))
        axes = figure.add_axes(
            (0.11, 0.13, 0.86, 0.78), title=chart.title, xlabel=chart.x_title, ylabel=chart.y_titles[0]
        )
        for number, series in enumerate(each for each in chart.series if each.panel == 0):
            colour = series.colour or PALETTE[number % len(PALETTE)]
            axes.plot(series.x, series.y, _STYLES.get(series.kind, "-"), color=colour, label=series.name)
        named = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
        if len(named) > 1:
            axes.legend(named.values(), named, loc="upper right", frameon=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)
