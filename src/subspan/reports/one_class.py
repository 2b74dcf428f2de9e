"""The outputs of `subspan fit --one-class`, and of `subspan predict` with its model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from subspan.core.arrays import Array, ArrayLike, subsample_evenly
from subspan.core.labels import count_groups_per_class
from subspan.data.dataset import format_list
from subspan.reports.figures import ReportFigure
from subspan.reports.fit import FitSummary
from subspan.reports.membership import Membership, build_distance_figure
from subspan.reports.out_of_fold import OUT_OF_FOLD_FILE, encode_predictions
from subspan.reports.prediction_table import PredictionTable
from subspan.reports.tables import ReportTable
from subspan.serialization.dataset_pipeline import attach_feature_names

MAX_REPORTED_SAMPLES = 2000  # of a fit, since each must be scored against every other class


class OneClassFitSummary(FitSummary):
    """The summary of a `OneClassClassifier`, whose own class scores each sample out of fold."""

    @cached_property
    def _codes(self) -> Array:
        """The class index of each training sample."""
        y = self.data.y
        return (
            np.zeros(len(self.groups), int)
            if y is None
            else np.searchsorted(self.method.classes_, y)
        )

    @cached_property
    def _indices(self) -> Array:
        """The indices of the reported samples."""
        indices = np.flatnonzero(~np.isnan(self.method.held_out_distances_))
        return subsample_evenly(indices, MAX_REPORTED_SAMPLES)

    def _score_samples(self, method_name: str, held_out: Array) -> Array:
        """Call the model's method on the reported samples, with `held_out` for their own class."""
        model, indices = self.method, self._indices
        if len(model.classes_) == 1:
            return held_out[indices, None]
        scores = getattr(model, method_name)(attach_feature_names(model, self.data.X[indices]))
        scores[np.arange(len(indices)), self._codes[indices]] = held_out[indices]
        return scores

    @cached_property
    def _distances(self) -> Array:
        """The distance of each reported sample from each class."""
        return self._score_samples("compute_distances", self.method.held_out_distances_)

    @property
    def _section(self) -> Membership:
        """The scores with which the report starts."""
        return self._membership

    @cached_property
    def _membership(self) -> Membership:
        """The classes that accept each reported sample."""
        model, indices = self.method, self._indices
        p_values = self._score_samples("predict_p_values", model.held_out_p_values_)
        labels = model.classes_[self._codes[indices]]
        return Membership(model, labels, self.groups[indices], p_values, model.reject, True)

    def format_accuracy(self) -> list[str]:
        """Format a line on the rejection rate, which takes the place of the accuracy."""
        return [f"Each class rejects up to about {100 * self.method.reject:g}% of its members."]

    def collect_warnings(self) -> list[str]:
        """Return the fit's warnings, and one about classes that are too small to set a limit."""
        model, notes = self.method, super().collect_warnings()
        minimum = int(np.ceil(1 / model.reject)) - 1
        if len(small := model.classes_[count_groups_per_class(self._codes, self.groups) < minimum]):
            notes.append(
                f"With fewer than {minimum} specimens, the limits of these classes are rough: "
                f"{format_list(small)}."
            )
        return notes

    def build_tables(self, top_k: int) -> list[ReportTable]:
        """Build no tables besides those of the scores."""
        return []

    def build_printed_tables(self, top_k: int) -> list[ReportTable]:
        """Build the tables of the scores, if there are other classes to reject."""
        return self._section.build_tables() if len(self.method.classes_) > 1 else []

    def build_scores_figure(self) -> ReportFigure:
        """Build the distance plot."""
        model, labels = self.method, self._membership.labels
        figure = build_distance_figure(model, self._distances, labels, model.reject)
        return replace(figure, caption=f"{figure.caption} Members' distances are out-of-fold.")

    def _build_prediction_files(self) -> dict[str, bytes]:
        """Return the CSV file of each sample's p-values and distances, by its name."""
        columns = {
            f"{prefix}_{label}": column
            for prefix, values in (
                ("p_value", self._section.p_values),
                ("distance", self._distances),
            )
            for label, column in zip(self.method.classes_.tolist(), values.T, strict=True)
        }
        return {OUT_OF_FOLD_FILE: encode_predictions(self.data, self._indices, columns)}


@dataclass(frozen=True)
class MembershipTable(PredictionTable):
    """The predictions of a `OneClassClassifier`, whose `class_scores` are p-values."""

    column_titles: ClassVar[tuple[str, ...]] = "Predicted", "Accepted by", "p-value", "Status"

    @property
    def class_column_names(self) -> list[str]:
        """The CSV header of each column of `class_scores`."""
        return [f"p_value_{label}" for label in self.model.classes_.tolist()]

    def build_columns(self) -> dict[str, Array]:
        """Build the output columns: the best class and all classes that accept each sample."""
        classes, accepted = self.model.classes_, self.class_scores >= self.reject_threshold
        best = classes[self.class_scores.argmax(axis=1)]
        return {
            "predicted": np.where(accepted.any(axis=1), best, np.array(None)),
            "accepted": np.array(["; ".join(map(str, classes[mask])) for mask in accepted]),
        } | self._build_status_columns()

    def _pool_samples(self, indices: Array) -> tuple[Array, float]:
        """Return each class's median p-value over the samples at `indices`, and the highest."""
        p_values = np.median(self.class_scores[indices], axis=0)
        return p_values, float(p_values.max())

    def _format_accuracy(self, noun: str, codes: Array, mask: Array) -> str:
        """Format how many samples in `mask` are accepted by their true classes, `codes`."""
        is_accepted = self.class_scores[mask, codes] >= self.reject_threshold
        return (
            f"{is_accepted.sum():,} of the {len(codes):,} {noun} of known classes are accepted by "
            f"their own class ({is_accepted.mean():.1%})."
        )

    def score_labels(self, labels: Array, groups: Array) -> Membership | None:
        """Score the predictions that have `labels`, of any class; None if there are none."""
        if not (mask := (labels.astype(object) != "") & ~self.is_empty).any():
            return None
        inputs = labels[mask], groups[mask], self.class_scores[mask]
        return Membership(self.model, *inputs, self.reject_threshold, is_cross_validated=False)

    def build_figures(self, features: ArrayLike, labels: Array | None) -> list[ReportFigure]:
        """Build the distance plot of the non-empty samples, whose preprocessed values are given."""
        distances = self.model.compute_distances(attach_feature_names(self.model, features))
        labels = None if labels is None else labels[~self.is_empty]
        return [build_distance_figure(self.model, distances, labels, self.reject_threshold)]
