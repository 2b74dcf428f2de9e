"""The scores and the distance plot of a one-class model, for the reports of `fit` and `predict`."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.classification.threshold import find_class_indices
from subspan.core.arrays import Array
from subspan.evaluation import plots
from subspan.evaluation.binary import Estimate, HeldOutSamples, flatten_estimates
from subspan.reports.figures import ReportFigure
from subspan.reports.performance import (
    INTERVAL_NOTE,
    MAX_CONFUSION_COLUMNS,
    MAX_RECALL_ROWS,
    to_percents,
)
from subspan.reports.tables import ReportTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from subspan.classification.one_class import OneClassClassifier


@dataclass
class Membership:
    """Which classes of a one-class model accept each of n held-out samples.

    Attributes:
        labels: The true labels, shape (n,). They may be empty strings, or unknown to `model`.
        groups: The specimens' codes, shape (n,).
        p_values: Shape (n, n_classes). A class accepts a sample from `reject`.
        is_cross_validated: Whether these are the training samples.
    """

    model: OneClassClassifier
    labels: Array
    groups: Array
    p_values: Array
    reject: float
    is_cross_validated: bool

    @cached_property
    def _estimates(self) -> dict[str, dict[str, Estimate]]:
        """For each class that has members here: its sensitivity, and any specificity and AUC."""
        codes, estimates = find_class_indices(self.labels, self.model.classes_), {}
        for code in np.unique(codes[codes >= 0]):
            members, p_values = (codes == code).astype(int), self.p_values[:, code]
            samples = HeldOutSamples(members, self.groups, self.is_cross_validated)
            accepted = (p_values >= self.reject).astype(int)
            scores = {"Sensitivity": samples.estimate_recall(accepted, 1)}
            if not members.all():
                scores["Specificity"] = samples.estimate_recall(accepted, 0)
                scores["AUC"] = samples.estimate_auc(p_values, 1)
            estimates[str(self.model.classes_[code])] = scores
        return estimates

    def format_lines(self) -> list[str]:
        """Return no lines, since the scores of each class need a table."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Return each class's estimates and their intervals as a JSON-serializable dict."""
        return {"classes": {name: flatten_estimates(s) for name, s in self._estimates.items()}}

    def build_tables(self) -> list[ReportTable]:
        """Build the table of each class's scores, and that of the accepted samples by label."""
        rows = [
            [name, score, *to_percents(estimate)]
            for name, scores in self._estimates.items()
            for score, estimate in scores.items()
        ]
        note = (
            "Sensitivity is the fraction of a class's members that it accepts, and specificity the "
            f"fraction of the other samples that it rejects. {INTERVAL_NOTE}"
        )
        if self.is_cross_validated:
            note += " The limits were set on these members, so only new ones can test them."
        columns = ["Class", "Score", "Value", "From", "To"]
        tables = [ReportTable("classes", "Class models (%)", columns, rows, note)] * bool(rows)
        labels, accepted = np.unique(self.labels), self.p_values >= self.reject
        if len(labels) > MAX_RECALL_ROWS or len(self.model.classes_) > MAX_CONFUSION_COLUMNS:
            return tables
        counted = np.column_stack([np.ones(len(accepted), int), accepted, ~accepted.any(axis=1)])
        rows = [[str(name), *counted[self.labels == name].sum(axis=0).tolist()] for name in labels]
        columns = [
            "Label",
            "Samples",
            *(f"Accepted as {c}" for c in self.model.classes_),
            "Rejected by all",
        ]
        return [*tables, ReportTable("acceptance", "Accepted samples", columns, rows)]

    def build_figures(self) -> list[ReportFigure]:
        """Return no figures. `build_distance_figure` also serves samples without labels."""
        return []


def build_distance_figure(
    model: OneClassClassifier, distances: Array, labels: Array | None, reject: float
) -> ReportFigure:
    """Build a plot of the samples' `distances` from each of the first classes, and their limits."""
    names = model.classes_[:MAX_CONFUSION_COLUMNS]

    def draw(*axes: Axes) -> None:
        """Draw one class in each subplot, and hide any unused one."""
        for ax, name, item, column in zip(axes, names, model.models_, distances.T, strict=False):
            plots.plot_class_distances(column, item.compute_limit(reject), labels, name, ax)
        for ax in axes[len(names) :]:
            ax.set_axis_off()

    caption = (
        "A class rejects the samples to the right of its dashed limit, whose p-value is below "
        f"{reject:g}."
    )
    n_rows, n_columns = ceil(len(names) / 2), min(len(names), 2)
    n_strips = 1 if labels is None else min(len(np.unique(labels)), MAX_RECALL_ROWS)
    size = 5.5 + 2 * n_columns, n_rows * (1.4 + 0.35 * n_strips)
    return ReportFigure("distances", "Distances", draw, caption, (n_rows, n_columns), size)
