"""The axes style, colors and text escaping that all plots use."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.core.arrays import ArrayLike
from subspan.data.dataset import truncate_middle

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which color-blind readers can distinguish.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
GRAY = "#777777"
LINE_STYLES, MARKERS = ("-", "--", ":"), "os^Dv<>P"
OUTSIDE_LEGEND: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
MAX_INSET_LEGEND_CURVES = 4  # a longer legend would cover the curves
MARKER_SPACING = 0.3  # along a curve, as a fraction of the axes' diagonal


def literal(text: object) -> str:
    """Escape `text` so that Matplotlib does not parse it as math, and replace unprintables by ?."""
    printable = "".join(c if c.isprintable() or c == "\n" else "?" for c in str(text))
    return printable.replace("$", r"\$")


def shortened(text: object, most: int = 30) -> str:
    """Escape `text` for Matplotlib on one line, truncating its middle to fit `most` characters."""
    return literal(truncate_middle(" ".join(str(text).split()), most, "…"))


def plot_curves(
    curves: Mapping[str, tuple[ArrayLike, ArrayLike]],
    xlabel: str,
    ylabel: str,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Plot named curves with a legend.

    Each curve is thinner than those below it, with smaller markers at different positions, so that
    coinciding curves stay visible.

    Parameters:
        curves: The (x, y) values by name. An empty curve uses up a color but is not in the legend.
        xlabel: Label of the x axis.
        ylabel: Label of the y axis.
        ax: The Axes to draw on.
        **style: `Line2D` properties that override the defaults.
    """
    ax, legend, n_curves = prepare_axes(ax, xlabel, ylabel), [], len(curves)
    widths = np.linspace(2.4 if n_curves > 1 else 1.6, 1, n_curves)
    for i, (name, (x, y)) in enumerate(curves.items()):
        defaults: dict[str, Any] = {
            "color": COLOURS[i % 7],
            "linestyle": LINE_STYLES[i // 7 % 3],
            "linewidth": widths[i],
            "marker": MARKERS[i % 8],
            "markersize": 3.5 * widths[i] + 1,
            "markeredgecolor": "white",
            "markeredgewidth": 0.5,
        }
        if len(x) > 1 and "marker" not in style:
            offset = MARKER_SPACING * i / n_curves
            defaults["markevery"] = [] if n_curves == 1 else (offset, MARKER_SPACING)
        if len(x):
            legend.append((*ax.plot(x, y, label=name, **defaults | style), shortened(name)))
    if n_curves > 1 and legend:
        location = OUTSIDE_LEGEND if n_curves > MAX_INSET_LEGEND_CURVES else {}
        ax.legend(*zip(*legend, strict=True), frameon=False, **location)
    return ax


def single_out(ax: Axes, name: str) -> None:
    """Highlight the curve `name` of `plot_curves` and gray out the rest, for small multiples."""
    for line in ax.lines:
        line.set(color="#cccccc", linewidth=0.8, linestyle="-", marker="")
        if line.get_label() == name:
            line.set(color=COLOURS[0], linewidth=1.8, zorder=3)
    if legend := ax.get_legend():
        legend.remove()
    ax.set_title(shortened(name), size=9.5)
    ax.label_outer()


def prepare_axes(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """Apply the axis labels and the common style to `ax`, or to pyplot's current Axes if None."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8")
    return ax
