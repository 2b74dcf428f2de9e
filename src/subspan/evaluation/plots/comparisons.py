"""Plots of comparisons, on one data set or over several."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.core.arrays import Array
from subspan.evaluation.pairs import PairResult
from subspan.evaluation.plots.base import COLOURS, GRAY, plot_curves, prepare_axes, shortened
from subspan.evaluation.plots.diagnostics import format_roc_labels
from subspan.evaluation.results import Comparison, Result, format_count_range
from subspan.evaluation.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ANNOTATED_CLASSES = 14  # a larger confusion matrix has no room for its numbers


def plot_accuracy(
    comparison: Comparison, ax: Axes | None = None, *, balanced: bool = False
) -> Axes:
    """Plot each method's accuracy on each split, its mean, and the chance level if that is near.

    Parameters:
        comparison: The result of `compare`.
        ax: The Axes to draw on.
        balanced: Plot the balanced accuracy.
    """
    ax = prepare_axes(ax, "Balanced accuracy (%)" if balanced else "Accuracy (%)")
    for i, result in enumerate(comparison.results):
        scores = 100 * (result.balanced_accuracies if balanced else result.accuracies)
        ax.scatter(scores, i + np.linspace(-0.18, 0.18, len(scores)), 14, COLOURS[i % 7], alpha=0.6)
        mean = result.balanced_accuracy if balanced else result.accuracy
        ax.vlines(100 * mean, i - 0.35, i + 0.35, "black")
    chance = 100 * (comparison.chance_balanced_accuracy if balanced else comparison.chance_accuracy)
    low, high = ax.get_xlim()
    if chance > low - (high - low):
        ax.axvline(chance, color=GRAY, linestyle="--", linewidth=1)
        placement: Any = {"xycoords": ax.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        ax.annotate("chance", (chance, 1), color=GRAY, **placement)
    ax.set_yticks(range(len(comparison.results)), [shortened(r.method) for r in comparison.results])
    ax.invert_yaxis()
    return ax


def plot_cmc(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot each method's cumulative match curve: rank-k accuracy (y) against k (x), up to 20."""
    accuracies = {r.method: 100 * r.cmc[:20] for r in comparison.results}
    curves = {title: (np.arange(len(y)) + 1, y) for title, y in accuracies.items()}
    ax = plot_curves(curves, "Rank", "Identified (%)", ax)
    ax.locator_params(axis="x", integer=True)
    return ax


def plot_roc(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot each method's verification ROC: true-accept rate (y) against false-accept rate (x)."""
    curves = {r.method: (r.roc[0], 100 * r.roc[1]) for r in comparison.results}
    ax = plot_curves(curves, "False-accept rate", "True accepts (%)", ax)
    ax.set_xscale("log")
    return ax


def plot_pair_roc(result: PairResult, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve of a list of pairs: true-accept rate (y) against false-accept rate (x)."""
    far, tar = result.roc
    ax = plot_curves({"Pairs": (far, 100 * tar)}, "False-accept rate", "True accepts (%)", ax)
    ax.set_xscale("log")
    return ax


def plot_open_set(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot each method's open-set curve: identification rate (y) against false-accept rate (x)."""
    curves = {
        r.method: (r.open_set_curve[0], 100 * r.open_set_curve[1]) for r in comparison.results
    }
    xlabel = f"False-accept rate of {format_count_range(comparison.stranger_counts, 'stranger')}"
    ax = plot_curves(curves, xlabel, "Detected and identified (%)", ax)
    ax.set_xscale("log")
    return ax


def plot_class_roc(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot each method's ROC curve; for more than two classes, the one-vs-rest macro average."""
    curves = {r.method: (100 * r.class_roc[0], 100 * r.class_roc[1]) for r in comparison.results}
    labels = "False positives (%)", "True positives (%)"
    if comparison.is_binary:
        labels = format_roc_labels(comparison.positive_class)
    ax = plot_curves(curves, *labels, ax)
    ax.plot([0, 100], [0, 100], color=GRAY, linestyle="--", linewidth=1, zorder=1)
    return ax


def plot_dimensions(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Plot accuracy against the number of components, for a comparison run with `dimensions`."""
    curves = {r.method: (r.by_dimension[0], 100 * r.by_dimension[1]) for r in comparison.results}
    return plot_curves(curves, "Dimension", "Accuracy (%)", ax)


def plot_confusion(result: Result, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix as percentages of each true class (y) by predicted class (x)."""
    return plot_confusion_matrix(*result.confusion_matrix, ax)


def plot_confusion_matrix(classes: Array, counts: Array, ax: Axes | None = None) -> Axes:
    """Plot `counts` by true class (rows) and predicted class (columns), as row percentages."""
    ax = prepare_axes(ax, "Predicted class", "True class")
    percents = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.pcolormesh(percents, cmap="Blues", vmin=0, vmax=100)
    is_annotated = len(classes) <= MAX_ANNOTATED_CLASSES
    ticks, names = np.arange(len(classes)) + 0.5, [shortened(name, 14) for name in classes]
    ax.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(ticks, names)
    ax.tick_params(labelsize=8.5 if is_annotated else 5)
    for i, j in np.argwhere((percents >= 0.5) & is_annotated):
        color = "white" if percents[i, j] > 55 else "black"
        ax.text(ticks[j], ticks[i], f"{percents[i, j]:.0f}", ha="center", va="center", color=color)
    ax.invert_yaxis()
    ax.grid(False)
    return ax


def plot_sizes(comparisons: Mapping[float, Comparison], ax: Axes | None = None) -> Axes:
    """Plot learning curves, from `comparisons` of the same methods by training set size."""
    runs = sorted(comparisons.values(), key=lambda run: len(run.splits[0].train))
    sizes = [np.mean([len(split.train) for split in run.splits]) for run in runs]
    curves = {m: (sizes, [100 * run[m].balanced_accuracy for run in runs]) for m in runs[0].methods}
    return plot_curves(curves, "Training samples", "Balanced accuracy (%)", ax, markevery=1)


def plot_ranks(study: Study, ax: Axes | None = None) -> Axes:
    """Plot a critical-difference diagram (Demšar 2006) of the methods' mean ranks, best first.

    A bar joins each of `study.cliques`: methods whose differences are not significant.
    """
    ax, n_methods, cliques = prepare_axes(ax), len(study.methods), study.cliques
    ranks = dict(zip(study.methods, study.mean_ranks, strict=True))
    for depth, clique in enumerate(cliques, 1):
        ends = ranks[clique[0]] - 0.04, ranks[clique[-1]] + 0.04
        ax.plot(ends, [depth / 2] * 2, color=COLOURS[1], linewidth=3.5, zorder=3)
    top, half = len(cliques) / 2 + 1, n_methods / 2
    for i, (title, rank) in enumerate(sorted(ranks.items(), key=lambda item: item[1])):
        x, alignment = (0.8, "right") if i < half else (n_methods + 0.2, "left")
        y = top + min(i, n_methods - 1 - i)
        ax.plot([rank, rank, x], [0, y, y], "k", lw=0.9)
        ax.text(x, y, f" {shortened(title, 22)} ({rank:.2f}) ", ha=alignment, va="center")
    ax.set(xlim=(0.8 - half, n_methods + 0.2 + half), ylim=(top + half, 0), yticks=[])
    ax.set_xticks(range(1, n_methods + 1))
    ax.xaxis.tick_top()
    ax.set_title("Mean rank", size=9.5)
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, n_methods))
    ax.grid(False)
    return ax
