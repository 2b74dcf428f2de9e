"""Plots of a fitted model: sample weights, projected samples, feature importances and images."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.core.arrays import Array, ArrayLike
from subspan.evaluation.plots.base import (
    COLOURS,
    MARKERS,
    OUTSIDE_LEGEND,
    plot_curves,
    prepare_axes,
    shortened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from subspan.methods.lmts import LMTS

MAX_POINTS, MAX_LEGEND_CLASSES, MAX_BARS = 20_000, 20, 20
MIN_STABILITY = 0.8


def plot_weights(model: LMTS, ax: Axes | None = None) -> Axes:
    """Plot the sorted `sample_weights_` of a fitted LMTS, and its outlier threshold if any."""
    weights = np.sort(model.sample_weights_)
    ax = plot_curves({"": (np.arange(len(weights)), weights)}, "Sample, by weight", "Weight", ax)
    if hasattr(model, "outlier_threshold_"):
        ax.axhline(model.outlier_threshold_, color=COLOURS[1], linestyle="--", linewidth=1)
    return ax


def plot_accumulation(model: LMTS, ax: Axes | None = None) -> Axes:
    """Plot the cumulative sample weights of a fitted LMTS, and the diagonal of equal weights."""
    x = np.arange(1, len(model.accumulation_) + 1) / len(model.accumulation_)
    curves = {"These samples": (x, model.accumulation_), "Equal weights": (x, x)}
    return plot_curves(curves, "Fraction of samples, by ascending weight", "Cumulative weight", ax)


def plot_classes(
    points: Array,
    labels: ArrayLike,
    ax: Axes | None = None,
    *,
    ellipses: bool = False,
    dropped: Array | None = None,
) -> Axes:
    """Draw a scatter plot of the first two components, colored by class.

    Parameters:
        points: Shape (n_samples, n_components). With one component, each class gets its own strip.
        labels: Class labels, shape (n_samples,).
        ax: The Axes to draw on.
        ellipses: Draw each class's 95% Gaussian confidence ellipse.
        dropped: Boolean mask of outliers, shape (n_samples,). Each gets a cross, clipped to
            the edge of the plot.
    """
    is_1d = points.shape[1] == 1
    ax = prepare_axes(ax, "Direction 1", "" if is_1d else "Direction 2")
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    subset = np.random.default_rng(0).permutation(len(codes))[:MAX_POINTS]
    inliers = np.ones(len(subset), bool) if dropped is None else ~dropped[subset]
    points, codes = points[subset, :2], codes[subset]
    if is_1d:
        points = np.column_stack([points, codes + np.linspace(-0.3, 0.3, len(codes))])
        ax.set_yticks([])
    if inliers.any():
        low, high = points[inliers].min(axis=0), points[inliers].max(axis=0)
        points = points.clip(low - (high - low) / 10, high + (high - low) / 10)

    legend, n_styles, is_few = [], len(COLOURS) * len(MARKERS), len(classes) <= MAX_LEGEND_CLASSES
    for i, label in enumerate(classes[:n_styles]):
        mask, color = codes % n_styles == i, COLOURS[i % 7]
        style: dict[str, Any] = {"marker": MARKERS[i // 7], "alpha": 0.75, "linewidths": 0}
        handle = ax.scatter(points[mask, 0], points[mask, 1], 18, color, **style)
        if is_few and len(classes) > 1:
            legend.append((handle, shortened(label)))
        if ellipses and is_few and not is_1d and np.sum(mask & inliers) > 2:
            ax.plot(*_compute_ellipse(points[mask & inliers]).T, color=color, linewidth=0.9)
    if not inliers.all():
        x, y = points[~inliers].T
        legend.append((ax.scatter(x, y, 42, "black", marker="x", linewidths=0.8), "outliers"))
    if legend:
        ax.legend(*zip(*legend, strict=True), frameon=False, **OUTSIDE_LEGEND)
    return ax


def _compute_ellipse(points: Array) -> Array:
    """Compute 100 points on the ellipse that holds 95% of a Gaussian fitted to the 2-D `points`."""
    variances, directions = np.linalg.eigh(np.cov(points.T))
    angles = np.linspace(0, 2 * np.pi, 100)
    radii = np.sqrt(-2 * np.log(0.05) * np.maximum(variances, 0))
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return points.mean(axis=0) + circle * radii @ directions.T


def plot_importances(
    names: Sequence[str], importances: Array, stability: Array, ax: Axes | None = None
) -> Axes:
    """Plot feature importances: as a curve over numeric names, or as bars for the top features.

    Parameters:
        names: Feature names, which may be numbers such as wavelengths.
        importances: Fractions that sum to 1, shape (n_features,).
        stability: The fraction of fits in which each feature is among the most important, shape
            (n_features,). Features with 0.8 or more are marked.
        ax: The Axes to draw on.
    """
    is_stable, percents = stability >= MIN_STABILITY, 100 * importances
    try:
        positions = np.array([name.replace(",", ".") for name in names], float)
    except ValueError:  # the names are not all numbers
        top = np.argsort(-importances)[:MAX_BARS]
        ax = prepare_axes(ax, "Importance (%)")
        ax.barh(range(len(top)), percents[top], color=COLOURS[5])
        ax.set_yticks(range(len(top)), [shortened(names[i]) for i in top])
        ax.invert_yaxis()
        x, y = percents[top][is_stable[top]], np.flatnonzero(is_stable[top])
    else:
        order = np.argsort(positions)
        curves = {"": (positions[order], percents[order])}
        ax = plot_curves(curves, "Wavelength, or the feature's number", "Importance (%)", ax)
        ax.set_ylim(bottom=0)
        x, y = positions[is_stable], percents[is_stable]
    ax.scatter(x, y, 14, COLOURS[1], zorder=3, label=f"Stability of {MIN_STABILITY} or more")
    ax.legend(frameon=False)
    return ax


def plot_images(
    images: Sequence[Array], captions: Sequence[str] = (), columns: int = 8, ax: Axes | None = None
) -> Axes:
    """Draw a grid of images, each scaled to its own intensity range.

    Parameters:
        images: Arrays of one shape: (height, width), or (height, width, 3) for RGB.
        captions: Text below each image, which may have several lines.
        columns: Images per row.
        ax: The Axes to draw on.
    """
    ax, (height, width) = prepare_axes(ax), images[0].shape[:2]
    n_lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    x_step, y_step = 1.08 * width, height * 1.08 + 0.17 * width * n_lines
    for i, image in enumerate(images):
        x, y = i % columns * x_step, i // columns * y_step
        scaled = (image - float(image.min())) / (float(image.max()) - float(image.min()) or 1)
        ax.imshow(scaled, cmap="gray", extent=(x, x + width, y + height, y))
        if captions:
            text = "\n".join(shortened(line, 18) for line in captions[i].split("\n"))
            ax.text(x + width / 2, y + 1.03 * height, text, ha="center", va="top", size=7.5)
    ax.set(xlim=(0, columns * x_step), ylim=(ceil(len(images) / columns) * y_step, 0))
    ax.set_axis_off()
    return ax
