"""The scores of one list of held-out predictions, for the reports of `fit` and `predict`."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from subspan.core.arrays import Array
from subspan.evaluation import plots
from subspan.evaluation.binary import Estimate, HeldOutSamples, flatten_estimates
from subspan.evaluation.metrics import count_confusions
from subspan.reports.figures import ReportFigure
from subspan.reports.tables import ReportTable, Score

# Limits on the classes in the recall table, the confusion table and the confusion plot.
MAX_RECALL_ROWS, MAX_CONFUSION_COLUMNS, MAX_PLOTTED_CLASSES = 30, 12, 60
INTERVAL_NOTE = "From and To are the 95% interval, which counts specimens and not replicates."
RANKING_VERDICT = (
    "The accuracy at this threshold could be chance, but the AUC is above chance, so the ranking "
    "of the samples holds."
)


@dataclass
class Performance:
    """A classifier's held-out predictions, formatted as text, tables and figures.

    Attributes:
        model: The fitted classifier or projection, with its classes and any positive class.
        predictions: The predicted class codes, shape (n,).
        scores: Log odds or probabilities, shape (n, n_classes).
    """

    model: Any
    samples: HeldOutSamples
    predictions: Array
    scores: Array

    @property
    def _positive(self) -> int | None:
        """The code of the model's positive class, or None if none was named."""
        return getattr(self.model, "positive_index_", None)

    @cached_property
    def _names(self) -> list[str]:
        """The label of each class code."""
        return list(map(str, self.model.classes_.tolist()))

    @cached_property
    def _recalls(self) -> dict[int, Estimate]:
        """The recall of each class that has samples, by class code."""
        codes = np.unique(self.samples.labels).tolist()
        return {code: self.samples.estimate_recall(self.predictions, code) for code in codes}

    @cached_property
    def auc(self) -> Estimate | None:
        """The AUC, if the model has two classes and both have samples."""
        if not len(self._names) == len(self._recalls) == 2:
            return None
        return self.samples.estimate_auc(self.scores[:, 1] - self.scores[:, 0], 1)

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        """Those of the AUC, the sensitivity and the specificity that are defined, by name."""
        estimates = {"AUC": self.auc}
        if (positive := self._positive) is not None:
            estimates["Sensitivity"] = self._recalls.get(positive)
            estimates["Specificity"] = self._recalls.get(1 - positive)
        return {name: estimate for name, estimate in estimates.items() if estimate}

    def format_lines(self) -> list[str]:
        """Format a line on any positive class and its threshold, and one for each estimate."""
        lines = []
        if self._positive is not None:
            lines.append(f"The positive class is {self._names[self._positive]}.")
            if (threshold := self.model.threshold_) is not None:
                lines[0] += (
                    f" It is predicted from a probability of {threshold:.3g}, for a sensitivity of "
                    f"{100 * self.model.requested_sensitivity_:g}%."
                )
        for name, (value, low, high) in self._estimates.items():
            spec = ".3f" if name == "AUC" else ".1%"
            lines.append(f"{name} {value:{spec}} (95% interval {low:{spec}} to {high:{spec}}).")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return the estimates and their intervals as a JSON-serializable dict."""
        results: dict[str, Any] = {
            "recalls": {self._names[code]: item.value for code, item in self._recalls.items()}
        }
        if self._positive is not None:
            results |= {"positive": self._names[self._positive], "threshold": self.model.threshold_}
        return results | flatten_estimates(self._estimates)

    def build_tables(self) -> list[ReportTable]:
        """Build the tables of the estimates, of the recall of each class, and of the confusions."""
        tables = []
        if rows := [[name, *to_percents(item)] for name, item in self._estimates.items()]:
            title, note = "Diagnostic performance (%)", INTERVAL_NOTE
            if self.samples.is_cross_validated and getattr(self.model, "threshold_", None):
                note += " The threshold was selected on these predictions, for that sensitivity."
            tables.append(
                ReportTable("diagnostic", title, ["Score", "Value", "From", "To"], rows, note)
            )
        codes, title = select_recall_rows(
            {code: item.value for code, item in self._recalls.items()}
        )
        counts = np.bincount(self.samples.labels).tolist()
        rows = [[self._names[i], counts[i], *to_percents(self._recalls[i])] for i in codes]
        columns = ["Class", "Samples", "Recall", "From", "To"]
        tables.append(ReportTable("recalls", title, columns, rows, INTERVAL_NOTE))
        if len(self._names) <= MAX_CONFUSION_COLUMNS:
            note = "Samples by true class (rows) and predicted class (columns)."
            tables.append(build_confusion_table(*self._confusions, "Confusion matrix", note))
        return tables

    def build_figures(self) -> list[ReportFigure]:
        """Build the plot of the confusion matrix, and for two classes the ROC curve."""
        figures = []
        if self.auc:
            index = 1 if self._positive is None else self._positive
            masks = self.samples.labels == index, self.predictions == index
            scores, name = self.scores[:, index] - self.scores[:, 1 - index], self._names[index]
            draw = partial(plots.plot_binary_roc, scores, *masks, name)
            figures.append(ReportFigure("roc", "ROC curve", draw, f"The positive class is {name}."))
        if len(self._names) <= MAX_PLOTTED_CLASSES:
            draw = partial(plots.plot_confusion_matrix, *self._confusions)
            caption = "As percentages of each true class."
            figures.append(ReportFigure("confusion", "Confusion matrix", draw, caption))
        return figures

    @cached_property
    def _confusions(self) -> tuple[Array, Array]:
        """The classes, and the counts by true class (rows) and predicted class (columns)."""
        classes = self.model.classes_
        return classes, count_confusions(self.samples.labels, self.predictions, len(classes))


def to_percents(estimate: Estimate) -> list[Score]:
    """Convert an estimate and its bounds to table cells in percent."""
    return [Score(100 * fraction) for fraction in estimate]


def select_recall_rows[T](recalls: dict[T, float]) -> tuple[list[T], str]:
    """Return the classes of a recall table, the hardest if there are many, and its title."""
    if len(recalls) <= MAX_RECALL_ROWS:
        return [*recalls], "Recall (%)"
    hardest = sorted(recalls, key=recalls.__getitem__)[:MAX_RECALL_ROWS]
    return hardest, f"Recall (%) of the {MAX_RECALL_ROWS} hardest classes"


def build_confusion_table(classes: Array, counts: Array, title: str, note: str) -> ReportTable:
    """Build the table of a confusion matrix, with a row for each true class."""
    names = list(map(str, classes.tolist()))
    rows = [[name, *row] for name, row in zip(names, counts.tolist(), strict=True)]
    return ReportTable("confusion", title, ["Class", *names], rows, note)
