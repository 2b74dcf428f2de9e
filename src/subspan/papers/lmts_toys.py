"""The LMTS paper's Figures 1 and 3a, on synthetic data in two dimensions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from subspan.core.arrays import Array
from subspan.evaluation.plots import plot_curves
from subspan.methods.nda import NDA
from subspan.papers.lmts_methods import build_methods


def make_toy_data(n_outliers: int) -> tuple[Array, Array]:
    """Generate X and y for two classes that form horizontal bands, one above the other.

    The last `n_outliers` samples belong to the lower class, but lie beside the upper one.
    """
    rng, y = np.random.default_rng(1), np.repeat([0, 1], 60)
    X = np.column_stack([rng.uniform(-1.5, 1.5, 120), rng.uniform(-0.7, 0.7, 120) + 3.0 * y - 1.5])
    outliers = [2.0, 1.7] + 0.12 * rng.normal(size=(n_outliers, 2))
    return np.vstack([X, outliers]), np.append(y, np.zeros(n_outliers, int))


def fit_toy_components(n_outliers: int) -> dict[str, Array]:
    """Fit each of the paper's methods to the toy data, and return its first component by name."""
    X, y = make_toy_data(n_outliers)
    methods = build_methods(pca=2).items()
    return {name: m.set_params(n_components=1).fit(X, y).components_[0] for name, m in methods}


def draw_figure_1(left: Axes, right: Axes) -> None:
    """Plot each method's first component on the toy data, without and with outliers."""
    for ax, n_outliers, title in (left, 0, "a. Separated"), (right, 5, "b. With five outliers"):
        lines = {name: np.outer(w, [-3, 3]) for name, w in fit_toy_components(n_outliers).items()}
        _draw_toy_panel(ax, n_outliers, lines, title)


def draw_boundaries(ax: Axes) -> None:
    """Plot the decision boundary of NDA on the toy data, fitted without and with outliers."""
    lines = {}
    for title, n_outliers in ("NDA without the outliers", 0), ("NDA with them", 5):
        model = NDA(1, ridge=0, scaling="unit").fit(*make_toy_data(n_outliers))
        perpendicular = model.components_[0, ::-1] * [1, -1]
        lines[title] = model.mean_[:, None] + np.outer(perpendicular, [-3.5, 3.5])
    _draw_toy_panel(ax, 5, lines, "a. Decision boundaries")


def _draw_toy_panel(ax: Axes, n_outliers: int, lines: dict[str, Any], title: str) -> None:
    """Plot the named `lines` with a scatter plot of the toy data, whose outliers are squares."""
    X, _ = make_toy_data(n_outliers)
    plot_curves(lines, "", "", ax)
    ax.set(title=title, aspect="equal", xlim=(-3.5, 7), ylim=(-3.3, 3.3))
    ax.scatter(X[:60, 0], X[:60, 1], s=12, c="#777777", marker="o")
    ax.scatter(X[60:120, 0], X[60:120, 1], s=14, c="#bbbbbb", marker="^")
    ax.scatter(X[120:, 0], X[120:, 1], s=30, c="black", marker="s")
