"""The summary and report of `subspan fit`. All scores are out-of-fold."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.base.categories import count_indicators, count_input_features
from subspan.classification.auto import AutoClassifier
from subspan.classification.base import DecisionScores
from subspan.classification.importance import pool_indicators
from subspan.core.arrays import Array
from subspan.core.labels import count_groups_per_class, encode_labels
from subspan.data.dataset import Dataset, format_list
from subspan.evaluation import plots
from subspan.evaluation.binary import HeldOutSamples
from subspan.evaluation.diagnostics import compute_plot_coordinates
from subspan.model_selection.out_of_fold import OutOfFoldResult
from subspan.reports.figures import ReportFigure, build_image_grid
from subspan.reports.out_of_fold import OUT_OF_FOLD_FILE, encode_predictions
from subspan.reports.performance import RANKING_VERDICT, Performance
from subspan.reports.projection import build_class_figure, build_top_features_table, set_axis_labels
from subspan.reports.report import Report, ReportSection
from subspan.reports.settings import describe_pipeline
from subspan.reports.tables import ReportTable, encode_csv
from subspan.serialization.dataset_pipeline import DatasetPipeline, attach_feature_names
from subspan.utils.messages import format_parameter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHANCE_LEVEL_WARNING = "That could be chance, so the model and its features may mean nothing."
ENSEMBLE_NOTE = "The base learners of the ensemble, each named by its feature view and its type."
STABILITY_NOTE = "Stability is the fraction of fits in which a feature is among the leading ones."


@dataclass
class FitSummary:
    """A fitted pipeline and its diagnostics, formatted as text, tables and figures.

    Attributes:
        data: The training data after preprocessing, as the method received it.
        groups: The group codes that the fit used, shape (n_samples,).
        out_of_fold: None if the method is unsupervised, or if no sample could be tested.
    """

    pipeline: DatasetPipeline
    data: Dataset
    groups: Array
    out_of_fold: OutOfFoldResult | None

    @property
    def method(self) -> Any:
        """The fitted projection or ensemble that follows the preprocessing steps."""
        return self.pipeline.transform_steps[-1]

    @property
    def outlier_mask(self) -> Array:
        """A boolean mask of the training samples that the method flagged as outliers."""
        return getattr(self.method, "outliers_", np.zeros(self.data.X.shape[0], bool))

    @cached_property
    def _performance(self) -> Performance | None:
        """The scores of the out-of-fold predictions, if there are any."""
        if (result := self.out_of_fold) is None:
            return None
        samples = HeldOutSamples(result.labels, result.groups, is_cross_validated=True)
        return Performance(
            self.pipeline.final_estimator, samples, result.predictions, result.log_odds
        )

    @property
    def _section(self) -> ReportSection | None:
        """The scores with which the report starts."""
        return self._performance

    @property
    def _may_be_chance(self) -> bool:
        """Whether the model was cross-validated, and neither accuracy nor AUC beats chance."""
        if self.out_of_fold is None or self.out_of_fold.beats_chance:
            return False
        auc = self._performance and self._performance.auc
        return not (auc and auc.low > 0.5)

    @cached_property
    def _importances(self) -> list[tuple[str, float, float]]:
        """The name, importance and stability of each feature; empty if the fit has none."""
        result = self.out_of_fold
        if result is None or result.feature_importances is None or result.feature_stability is None:
            return []
        importances, stability = result.feature_importances, result.feature_stability
        names = self.pipeline.get_feature_names(len(importances))
        if categories := self.data.categories:
            numeric = names[: -count_indicators(categories)]
            sizes = [1] * len(numeric) + list(map(len, categories.values()))
            names, indices = [*numeric, *categories], np.repeat(np.arange(len(sizes)), sizes)
            importances, stability = pool_indicators(importances, stability, indices)
        return list(zip(names, importances.tolist(), stability.tolist(), strict=True))

    def format_summary(self) -> str:
        """Format one line with the method, the size and layout of the data, and the ridge."""
        method = self.method
        n_classes = len(getattr(method, "classes_", ()))
        classes = f" in {n_classes:,} class{'es' * (n_classes > 1)}" if n_classes else ""
        components = f" to {method.n_components_}" if hasattr(method, "n_components_") else ""
        ridge = f", ridge {method.ridge_:g}" if getattr(method, "ridge_", 0) else ""
        n_features = count_input_features(method.n_features_in_, self.data.categories)
        return (
            f"{type(method).__name__}, {self.data.X.shape[0]:,} samples{classes}, "
            f"{n_features:,} features{self._format_layout()}{components}{ridge}"
        )

    def _format_layout(self) -> str:
        """Format the method's `feature_layout_` as a phrase, if it is a sequence or an image."""
        layout = getattr(self.method, "feature_layout_", "unordered")
        if isinstance(layout, tuple):
            return f" as an image of {'x'.join(map(str, layout))}"
        return " as a sequence" if layout == "sequence" else ""

    def format_accuracy(self) -> list[str]:
        """Format the out-of-fold accuracy and the chance level; no lines if unsupervised."""
        if not hasattr(self.pipeline.final_estimator, "classes_"):
            return []
        if (result := self.out_of_fold) is None:
            return ["No sample could be held out, so the accuracy of the model is unknown."]
        lines = [
            f"Held-out accuracy {result.accuracy:.1%} on {len(result.indices):,} samples, "
            f"where chance gives {result.chance_accuracy:.1%}."
        ]
        if result.chance_accuracy > 1.1 / len(result.recalls):
            lines.append(
                f"Balanced accuracy {result.recalls.mean():.1%}, "
                f"where chance gives {1 / len(result.recalls):.1%}."
            )
        if not result.beats_chance:
            lines.append(CHANCE_LEVEL_WARNING if self._may_be_chance else RANKING_VERDICT)
        return lines

    def format_results(self) -> list[str]:
        """Format the accuracy, and for two classes the AUC and any sensitivity and specificity."""
        return self.format_accuracy() + (
            self._performance.format_lines() if self._performance else []
        )

    def collect_warnings(self) -> list[str]:
        """Return warnings about detected replicates, untested classes and flagged outliers."""
        notes = []
        if self.data.groups is None and (n_groups := self.groups.max() + 1) < len(self.groups):
            notes.append(
                f"Treated the samples as replicates of {n_groups:,} specimens. "
                f"To specify the groups, pass {format_parameter('groups')}."
            )
        if self.out_of_fold:
            classes, labels = encode_labels(np.asarray(self.data.y))
            if len(untested := classes[count_groups_per_class(labels, self.groups) == 1]):
                names = format_list(untested)
                notes.append(f"With one sample or specimen, these classes went untested: {names}.")
        if len(outliers := np.flatnonzero(self.outlier_mask)):
            notes.append(
                f"Flagged {len(outliers)} of the samples as outliers: {format_list(outliers)}, "
                "counted from 0. subspan audit lists suspect samples."
            )
        return notes

    def build_tables(self, top_k: int) -> list[ReportTable]:
        """Build tables of the ensemble weights and, if above chance, of the `top_k` features."""
        tables = []
        weights = self.method.mix_ if isinstance(self.method, AutoClassifier) else {}
        if rows := [[name, 100 * weight] for name, weight in weights.items() if weight]:
            tables.append(ReportTable("mix", "Mix", ["Member", "Share (%)"], rows, ENSEMBLE_NOTE))
        if not top_k or self.pipeline.input_schema.image_shape or self._may_be_chance:
            return tables
        if features := sorted(self._importances, key=lambda row: -row[1])[:top_k]:
            rows = [[name, 100 * importance, stability] for name, importance, stability in features]
            title, columns = "Most important features", ["Feature", "Importance (%)", "Stability"]
            tables.append(ReportTable("leading", title, columns, rows, STABILITY_NOTE))
        loadings = build_top_features_table(self.pipeline, top_k)
        return [*tables, loadings] if loadings else tables

    def build_printed_tables(self, top_k: int) -> list[ReportTable]:
        """Build the tables that the command prints."""
        return self.build_tables(top_k)

    def build_scores_figure(self) -> ReportFigure:
        """Build a scatter plot of the out-of-fold samples, or else of the training samples."""
        if (result := self.out_of_fold) is None:
            if not hasattr(self.method, "transform"):
                return ReportFigure("scores", "Held-out scores", self._draw_placeholder)
            points = self.method.transform(attach_feature_names(self.method, self.data.X))
            return build_class_figure(self.pipeline, points, self.data)
        caption = (
            "Each sample is projected by a fit that had not seen it. Each ellipse would hold 95% "
            "of its class, if that were Gaussian."
        )
        draw = partial(self._draw_scores, result)
        return ReportFigure("scores", "Held-out scores", draw, caption, size=(7.5, 5.5))

    def _draw_scores(self, result: OutOfFoldResult, ax: Axes) -> None:
        """Draw the out-of-fold samples by class, with the accuracy as the title."""
        points, axis_labels = compute_plot_coordinates(result)
        y = self.pipeline.final_estimator.classes_[result.labels]
        plots.plot_classes(points, y, ax, ellipses=True, dropped=self.outlier_mask[result.indices])
        ax.set(**dict(zip(("xlabel", "ylabel"), axis_labels, strict=False)))
        ax.set_title("\n".join(self.format_accuracy()), loc="left", size=9, wrap=True)
        if result.beats_chance:
            set_axis_labels(self.pipeline, ax)

    def _draw_placeholder(self, ax: Axes) -> None:
        """Draw the message that no sample could be held out, instead of a scatter plot."""
        ax.set_axis_off()
        ax.text(0.5, 0.5, self.format_accuracy()[0], ha="center", wrap=True)

    def build_report(self, top_k: int, settings: dict[str, Any]) -> Report:
        """Build the full report, with the `top_k` features, and with further `settings`."""
        scores, tables, section = dict[str, Any](), self.build_tables(top_k), self._section
        if (result := self.out_of_fold) is not None:
            scores = {
                "held_out_rows": len(result.indices),
                "accuracy": result.accuracy,
                "chance": result.chance_accuracy,
                "balanced_accuracy": float(result.recalls.mean()),
            }
        if section:
            scores, tables = scores | section.to_dict(), section.build_tables() + tables
        return Report(
            f"Fit to {self.data.name}",
            "\n".join([f"{self.format_summary()}.", *self.format_results()]),
            scores,
            tables,
            lambda: (section.build_figures() if section else []) + self.build_figures(),
            self.data.notes + self.collect_warnings(),
            self._describe_data() | describe_pipeline(self.pipeline) | settings,
            lambda: self.build_files() | self._build_prediction_files(),
        )

    def _describe_data(self) -> dict[str, Any]:
        """Return the settings that describe the training data."""
        data, n = self.data, self.data.X.shape[0]
        return {
            "data": data.name,
            "samples": n,
            "specimens": int(self.groups.max()) + 1,
            "features": count_input_features(
                self.pipeline.input_schema.n_features or 0, data.categories
            ),
            "label": None if data.y is None else data.label_name,
        }

    def _build_prediction_files(self) -> dict[str, bytes]:
        """Return the CSV file of the out-of-fold predictions by its name, if there are any."""
        if (result := self.out_of_fold) is None:
            return {}
        model = self.pipeline.final_estimator
        columns = {"predicted": model.classes_[result.predictions]}
        if self.pipeline.is_classifier:
            scores = DecisionScores(result.log_odds, result.novelty_distances)
            names = [f"probability_{label}" for label in model.classes_.tolist()]
            columns |= dict(zip(names, model._compute_probabilities(scores).T, strict=True))
        order = np.argsort(result.indices)
        columns = {name: cells[order] for name, cells in columns.items()}
        return {OUT_OF_FOLD_FILE: encode_predictions(self.data, result.indices[order], columns)}

    def build_figures(self) -> list[ReportFigure]:
        """Build the scatter plot of the samples, and the plot of any feature importances."""
        figure = self.build_scores_figure()
        return [figure, self._build_importance_figure()] if self._importances else [figure]

    def build_files(self) -> dict[str, bytes]:
        """Return the contents of importances.csv by file name, if there are feature importances."""
        rows = [("feature", "importance", "stability"), *self._importances]
        return {"importances.csv": encode_csv(rows)} if self._importances else {}

    def _build_importance_figure(self) -> ReportFigure:
        """Build a plot of the feature importances and their stability, as images for pixel data."""
        names, importances, stability = map(np.array, zip(*self._importances, strict=True))
        caption = f"The change in the scores per standard deviation of a feature. {STABILITY_NOTE}"
        if self._may_be_chance:
            caption += " The model may be no better than chance, and then these mean nothing."
        if self.data.image_shape:
            images = [self.data.picture(importances), self.data.picture(stability)]
            labels = ["Importance", "Stability"]
            return build_image_grid("importances", "Features", caption, images, labels, 4)
        draw = partial(plots.plot_importances, names.tolist(), importances, stability)
        return ReportFigure("importances", "Features", draw, caption, size=(7.5, 4.5))
