"""The per-class report of a comparison: recalls, confusions and feature importances."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from subspan.base.cloning import flatten_pipeline
from subspan.evaluation import plots
from subspan.evaluation.diagnostics import diagnose_fit, fit_best_method
from subspan.preprocessing.image_step import Step
from subspan.preprocessing.table_step import TableStep
from subspan.reports.comparison.base import (
    ComparisonReportBuilder,
    build_accuracy_scores,
    to_percent,
)
from subspan.reports.figures import ReportFigure
from subspan.reports.fit import FitSummary
from subspan.reports.out_of_fold import OUT_OF_FOLD_FILE, encode_comparison_predictions
from subspan.reports.performance import (
    INTERVAL_NOTE,
    MAX_CONFUSION_COLUMNS,
    MAX_PLOTTED_CLASSES,
    build_confusion_table,
    select_recall_rows,
    to_percents,
)
from subspan.reports.tables import ReportTable
from subspan.serialization.dataset_pipeline import DatasetPipeline
from subspan.serialization.input_schema import InputSchema

MAX_ID_COLUMNS = 3


class ClassReportBuilder(ComparisonReportBuilder):
    """The builder of the per-class report, which ranks methods by balanced accuracy."""

    balanced = True

    def build_tables(self) -> list[ReportTable]:
        """Build the tables of scores, differences, recalls, confusions and frequent errors."""
        tables = [
            self._build_metrics_table(),
            self._build_diagnostic_table(),
            self.build_difference_table(),
            self._build_recall_table(),
        ]
        if len(self.best.recalls) <= MAX_CONFUSION_COLUMNS:
            tables.append(self._build_confusion_table())
        return [*tables, self._build_error_table()] if self.comparison.beats_chance else tables

    def build_figures(self) -> list[ReportFigure]:
        """Build the accuracy, ROC, confusion and dimension plots, and those of the best fit."""
        figures, classes = [self.build_accuracy_figure()], [*self.best.recalls]
        if self.best.auc is not None:
            caption = "The mean of each class's curve against the rest."
            if self.comparison.is_binary:
                caption = f"The positive class is {self.comparison.positive_class}."
            figures.append(
                self.build_curve_figure("roc", "ROC curve", plots.plot_class_roc, caption)
            )
        if len(classes) <= MAX_PLOTTED_CLASSES:
            title = f"The confusions of {self.best.method}"
            caption = "As percentages of each class's probes."
            draw = partial(plots.plot_confusion, self.best)
            figures.append(ReportFigure("confusion", title, draw, caption))
        if self.comparison.beats_chance:
            figures += self.build_dimension_figures()
        if self._best_fit:
            method, summary = self._best_fit
            source = "all samples, apart from the splits"
            if self.comparison.shared_training_indices is not None:
                source = "the training samples, without the probes"
            for figure in summary.build_figures():
                caption = f"{figure.caption} From five folds of {source}."
                title = f"{figure.title}, by {method}"
                figures.append(replace(figure, title=title, caption=caption))
        return figures

    def build_files(self) -> dict[str, bytes]:
        """Return the contents of the splits, the predictions and any importances, by file name."""
        files = super().build_files() | {
            OUT_OF_FOLD_FILE: encode_comparison_predictions(self.comparison)
        }
        return (self._best_fit[1].build_files() if self._best_fit else {}) | files

    @cached_property
    def _best_fit(self) -> tuple[str, FitSummary] | None:
        """The title and fit summary of the best method with feature importances, or else of LMTS.

        The preprocessing steps were fitted to all samples. subspan's steps use no labels, but
        another library's may leak them. No sample is then out-of-fold, and this is None.
        """
        steps = flatten_pipeline(self.comparison.prepare)
        if not all(isinstance(step, Step | TableStep | None) for step in steps):
            return None
        title, model, data = fit_best_method(self.comparison)
        pipeline = DatasetPipeline(model, InputSchema.from_dataset(data, data.X))
        return title, FitSummary(pipeline, data, *diagnose_fit(model, data.X, data.y))

    def _build_metrics_table(self) -> ReportTable:
        """Build the table of balanced accuracies with their intervals, accuracies and AUCs."""
        comparison = self.comparison
        intervals = [comparison.interval(method, balanced=True) for method in comparison.methods]
        columns: dict[str, list[Any]] = {
            "Balanced accuracy": build_accuracy_scores(comparison, balanced=True),
            "From": [bounds and to_percent(bounds[0]) for bounds in intervals],
            "To": [bounds and to_percent(bounds[1]) for bounds in intervals],
            "Accuracy": build_accuracy_scores(comparison, balanced=False),
            "AUC": [to_percent(result.auc) for result in comparison.results],
        }
        note = (
            "Balanced accuracy is the classes' mean recall, with all splits' predictions pooled. "
            "From and To are its 95% interval."
        )
        return self.build_scores_table(columns, note)

    def _build_diagnostic_table(self) -> ReportTable:
        """Build the table of each method's AUC, sensitivity and specificity, for two classes."""
        comparison, note = self.comparison, INTERVAL_NOTE
        rows = [
            [method, name.upper() if name == "auc" else name.title(), *to_percents(estimate)]
            for method in comparison.methods
            for name, estimate in comparison.estimate_diagnostic_scores(method).items()
        ]
        if "positive" in comparison.settings:
            note += f" The positive class is {comparison.positive_class}."
        if sensitivity := comparison.settings.get("sensitivity"):
            note += (
                f" Each threshold was selected for a sensitivity of {100 * sensitivity:g}%, within "
                "the split's training samples. The other tables use the methods' own thresholds."
            )
        columns = ["Method", "Score", "Value", "From", "To"]
        return ReportTable("diagnostic", "Diagnostic performance (%)", columns, rows, note)

    def _build_recall_table(self) -> ReportTable:
        """Build the table of each method's recall by class; for many classes, only the lowest."""
        results, (classes, title) = self.comparison.results, select_recall_rows(self.best.recalls)
        y = np.asarray(self.comparison.data.y)[np.unique(self.best.answers[0])]
        rows = [
            [str(label), int(np.sum(y == label)), *(to_percent(r.recalls[label]) for r in results)]
            for label in classes
        ]
        note = (
            "The fraction of each class's probes that were predicted correctly. Rows is the "
            "number of samples that were ever probes."
        )
        columns = ["Class", "Rows", *self.comparison.methods]
        return ReportTable("recalls", title, columns, rows, note)

    def _build_confusion_table(self) -> ReportTable:
        """Build the best method's confusion matrix, with a row for each true class."""
        note = "Probes by true class (rows) and predicted class (columns), over all the splits."
        title = f"The confusion matrix of {self.best.method}"
        return build_confusion_table(*self.best.confusion_matrix, title, note)

    def _build_error_table(self) -> ReportTable:
        """Build the table of the samples that the best method misclassifies most often."""
        ids = dict(list(self.comparison.data.ids.items())[:MAX_ID_COLUMNS])
        inputs = *ids.values(), np.asarray(self.comparison.data.y)
        rows = [
            [i, *(str(column[i]) for column in inputs), str(prediction), n_errors, n_tests]
            for i, n_errors, n_tests, prediction in self.best.hardest_rows()
        ]
        columns = ["Row", *ids, "Class", "Taken for", "Wrong", "Asked"]
        title = f"The samples that {self.best.method} most often misclassifies"
        return ReportTable("hardest", title, columns, rows, "Row is the index, from 0.")
