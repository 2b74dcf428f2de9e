"""Plots for a diagnostic test, a feature panel, a one-class model and a batch of new samples."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from subspan.core.arrays import Array, ArrayLike
from subspan.evaluation.metrics import true_accept_rates
from subspan.evaluation.plots.base import COLOURS, GRAY, plot_curves, prepare_axes, shortened
from subspan.evaluation.plots.models import MAX_POINTS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from subspan.classification.panel import PanelClassifier

MAX_ROC_STEPS, MAX_BOX_POINTS = 1000, 200


def plot_binary_roc(
    scores: Array, positive_mask: Array, predicted_mask: Array, name: object, ax: Axes | None = None
) -> Axes:
    """Plot the ROC curve of one list of predictions, and mark their operating point.

    Parameters:
        scores: Higher for the positive class, shape (n_samples,).
        positive_mask: Whether each sample is of the positive class.
        predicted_mask: Whether it was predicted to be.
        name: The label of the positive class.
        ax: The Axes to draw on.
    """
    rates = np.linspace(0, 1, min(np.sum(~positive_mask), MAX_ROC_STEPS) + 1)
    recalls = true_accept_rates(-scores[positive_mask], -scores[~positive_mask], rates)
    curve = np.r_[0, 100 * rates], np.r_[0, 100 * recalls]
    ax = plot_curves({"": curve}, *format_roc_labels(name), ax, drawstyle="steps-post")
    ax.plot([0, 100], [0, 100], color=GRAY, linestyle="--", linewidth=1, zorder=1)
    x, y = (100 * predicted_mask[mask].mean() for mask in (~positive_mask, positive_mask))
    point = ax.scatter(x, y, 45, COLOURS[1], zorder=3)
    ax.legend([point], ["The model's threshold"], frameon=False, loc="lower right")
    return ax


def format_roc_labels(positive: object) -> tuple[str, str]:
    """Return the x and y labels of a ROC curve whose positive class is `positive`."""
    return "100 - specificity (%)", f"Sensitivity for {shortened(positive, 24)} (%)"


def plot_panel_sizes(model: PanelClassifier, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated accuracy (y) of a fitted `model` against the panel's size (x)."""
    curve = model.panel_sizes_, 100 * model.size_accuracies_
    ax = plot_curves({"": curve}, "Features in the panel", "Held-out accuracy (%)", ax, markevery=1)
    ax.axvline(len(model.panel_), color=COLOURS[1], linewidth=1, label="This panel")
    chance = 100 * (model.chance_accuracy_ or 0)
    ax.axhline(chance, color=GRAY, linestyle="--", linewidth=1, label="Chance")
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax


def plot_class_boxes(values: Array, labels: ArrayLike, name: str, ax: Axes | None = None) -> Axes:
    """Draw a box plot of one feature's `values` by class, with the samples as points.

    Parameters:
        values: Shape (n_samples,).
        labels: Class labels, shape (n_samples,).
        name: The feature's name, for the title.
        ax: The Axes to draw on.
    """
    ax, (classes, codes) = prepare_axes(ax), np.unique(labels, return_inverse=True)
    columns = [values[codes == code] for code in range(len(classes))]
    ax.boxplot(columns, widths=0.6, showfliers=False, medianprops={"color": "black"})
    rng = np.random.default_rng(0)
    for i, column in enumerate(columns):
        y = rng.permutation(column)[: max(MAX_BOX_POINTS // len(columns), 1)]
        ax.scatter(i + rng.uniform(0.8, 1.2, len(y)), y, 7, COLOURS[i % 7], alpha=0.6, linewidths=0)
    names = [shortened(label, 10) for label in classes]
    ax.set_xticks(np.arange(len(names)) + 1, names, size=8, rotation=90 * (len(names) > 2))
    ax.set_title(shortened(name, 22), size=9.5)
    return ax


def plot_shifts(names: Sequence[str], shifts: Array, limit: float, ax: Axes | None = None) -> Axes:
    """Plot features' `shifts` as bars, with lines at the significance `limit`."""
    ax = prepare_axes(ax, "Shift (training standard deviations)")
    ax.barh(range(len(names)), shifts, color=[COLOURS[int(abs(x) > limit)] for x in shifts])
    ax.set_yticks(range(len(names)), list(map(shortened, names)), size=8)
    for x in (-limit, limit):
        ax.axvline(x, color=GRAY, linestyle="--", linewidth=1)
    ax.invert_yaxis()
    return ax


def plot_p_values(p_values: Array, ax: Axes | None = None) -> Axes:
    """Plot a histogram of conformal `p_values`, which is about flat for known classes."""
    ax, n_bins = prepare_axes(ax, "p-value", "Samples"), 10
    ax.hist(p_values, n_bins, range=(0, 1), color=COLOURS[5], edgecolor="white")
    ax.axhline(len(p_values) / n_bins, color=GRAY, linestyle="--", linewidth=1)
    ax.locator_params(axis="y", integer=True)
    return ax


def plot_class_distances(
    distances: Array, limit: float, labels: ArrayLike, name: object, ax: Axes | None = None
) -> Axes:
    """Plot samples' distances (x) from one class of a `OneClassClassifier`, in a strip by label.

    Parameters:
        distances: A column of `compute_distances`, shape (n_samples,).
        limit: The class's entry in `limits_`. Samples beyond it get another color.
        labels: The samples' labels, or None for one strip.
        name: The class's label.
        ax: The Axes to draw on.
    """
    from matplotlib.ticker import LogFormatter

    ax, rng = prepare_axes(ax, f"Distance from {shortened(name)}"), np.random.default_rng(0)
    strips, codes = np.unique(
        [""] * len(distances) if labels is None else labels, return_inverse=True
    )
    subset = rng.permutation(len(codes))[:MAX_POINTS]
    x, y = distances[subset], codes[subset] + rng.uniform(-0.3, 0.3, len(subset))
    ax.scatter(x, y, 16, np.where(x > limit, COLOURS[1], COLOURS[0]), alpha=0.7, linewidths=0)
    ax.axvline(limit, color="black", linestyle="--", linewidth=1)
    ax.set_yticks(range(len(strips)), [shortened(label, 18) for label in strips])
    ax.set(xscale="log", ylim=(len(strips) - 0.5, -0.5))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    return ax
