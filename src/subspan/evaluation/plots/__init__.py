"""Plots of comparisons and fitted models.

Each `plot_*` function draws on the Matplotlib Axes `ax` (default: the current one) and returns it.
"""

from subspan.evaluation.plots.base import COLOURS, literal, plot_curves, shortened, single_out
from subspan.evaluation.plots.comparisons import (
    plot_accuracy,
    plot_class_roc,
    plot_cmc,
    plot_confusion,
    plot_confusion_matrix,
    plot_dimensions,
    plot_open_set,
    plot_pair_roc,
    plot_ranks,
    plot_roc,
    plot_sizes,
)
from subspan.evaluation.plots.diagnostics import (
    plot_binary_roc,
    plot_class_boxes,
    plot_class_distances,
    plot_p_values,
    plot_panel_sizes,
    plot_shifts,
)
from subspan.evaluation.plots.models import (
    plot_accumulation,
    plot_classes,
    plot_images,
    plot_importances,
    plot_weights,
)

__all__ = [
    "COLOURS",
    "literal",
    "plot_accumulation",
    "plot_accuracy",
    "plot_binary_roc",
    "plot_class_boxes",
    "plot_class_distances",
    "plot_class_roc",
    "plot_classes",
    "plot_cmc",
    "plot_confusion",
    "plot_confusion_matrix",
    "plot_curves",
    "plot_dimensions",
    "plot_images",
    "plot_importances",
    "plot_open_set",
    "plot_p_values",
    "plot_pair_roc",
    "plot_panel_sizes",
    "plot_ranks",
    "plot_roc",
    "plot_shifts",
    "plot_sizes",
    "plot_weights",
    "shortened",
    "single_out",
]
