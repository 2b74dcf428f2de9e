"""A classifier's predictions for a list of samples or specimens, and their status."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from subspan.classification.threshold import find_class_indices
from subspan.core.arrays import Array, ArrayLike
from subspan.data.dataset import format_list
from subspan.evaluation import plots
from subspan.evaluation.binary import HeldOutSamples
from subspan.reports.figures import ReportFigure
from subspan.reports.performance import Performance
from subspan.reports.report import ReportSection


@dataclass(frozen=True)
class PredictionTable:
    """A classifier's predictions for n samples or specimens.

    Attributes:
        model: The fitted classifier.
        class_scores: The probabilities, shape (n, n_classes). A row is NaN if it has no prediction.
        p_values: Conformal p-values, or NaN if the model has none, shape (n,).
        reject_threshold: The p-value below which a prediction has the status "unknown".
        is_incomplete: Whether each prediction rests mostly on imputed values, or is absent.
    """

    model: Any
    class_scores: Array
    p_values: Array
    reject_threshold: float
    is_incomplete: Array

    column_titles: ClassVar[tuple[str, ...]] = "Predicted", "Probability", "p-value", "Status"

    @property
    def is_empty(self) -> Array:
        """A boolean mask of the samples or specimens that have no prediction."""
        return np.isnan(self.class_scores[:, 0])

    @property
    def is_unknown(self) -> Array:
        """A boolean mask of the complete predictions whose p-value is below `reject_threshold`."""
        return (self.p_values < self.reject_threshold) & ~self.is_incomplete

    @property
    def predictions(self) -> Array:
        """The index of each predicted class, by the model's threshold if it has one."""
        return self.model._apply_threshold(self.class_scores)

    @property
    def class_column_names(self) -> list[str]:
        """The CSV header of each column of `class_scores`."""
        return [f"probability_{label}" for label in self.model.classes_.tolist()]

    def build_columns(self) -> dict[str, Array]:
        """Build the output columns: the predicted class, its probability, p-value and status."""
        is_empty, indices = self.is_empty, self.predictions
        probabilities = self.class_scores[np.arange(len(indices)), indices]
        return {
            "predicted": np.where(is_empty, np.array(None), self.model.classes_[indices]),
            "probability": np.where(is_empty, np.array(None), probabilities),
        } | self._build_status_columns()

    def _build_status_columns(self) -> dict[str, Array]:
        """Build the columns of the p-value and the status."""
        masks = [self.is_empty, self.is_incomplete, self.is_unknown]
        return {
            "p_value": np.where(np.isnan(self.p_values), np.array(None), self.p_values),
            "status": np.select(masks, ["empty", "incomplete", "unknown"], "ok"),
        }

    def pool_groups(self, group_indices: list[Array]) -> Self:
        """Pool each group's samples into one prediction.

        A group pools its complete samples, or if it has none its incomplete ones.
        """
        ranks = self.is_incomplete.astype(int) + self.is_empty
        group_indices = [i[ranks[i] == ranks[i].min()] for i in group_indices]
        scores, p_values = map(np.array, zip(*map(self._pool_samples, group_indices), strict=True))
        is_incomplete = self.is_incomplete[[i[0] for i in group_indices]]
        return replace(self, class_scores=scores, p_values=p_values, is_incomplete=is_incomplete)

    def _pool_samples(self, indices: Array) -> tuple[Array, float]:
        """Return the mean probabilities and the median p-value of the samples at `indices`.

        Replicates are not independent evidence, so their probabilities are not multiplied.
        """
        return self.class_scores[indices].mean(axis=0), float(np.median(self.p_values[indices]))

    def format_summary(self, noun: str, labels: Array | None) -> list[str]:
        """Format lines with the number of unknown predictions, and the accuracy on any `labels`."""
        is_unknown = self.is_unknown
        lines = [f"{len(is_unknown):,} {noun}, of which {is_unknown.sum():,} are unknown."]
        if labels is None:
            return lines
        codes = find_class_indices(labels, self.model.classes_)
        if (known := (codes >= 0) & ~self.is_empty).any():
            lines.append(self._format_accuracy(noun, codes[known], known))
        if (unseen := (codes < 0) & (labels.astype(object) != "")).any():
            lines.append(
                f"{unseen.sum():,} {noun} have labels that the model lacks "
                f"({format_list(np.unique(labels[unseen]), 4)[:200]}), "
                f"and {is_unknown[unseen].sum():,} of those are unknown."
            )
        return lines

    def _format_accuracy(self, noun: str, codes: Array, mask: Array) -> str:
        """Format the accuracy of the predictions in `mask`, whose true classes are `codes`."""
        is_correct = self.predictions[mask] == codes
        return (
            f"Accuracy {is_correct.mean():.1%}: {is_correct.sum():,} of the {len(codes):,} "
            f"labeled {noun}, whatever their status. Predicting the most frequent class gives "
            f"{np.bincount(codes).max() / len(codes):.1%}."
        )

    def score_labels(self, labels: Array, groups: Array) -> ReportSection | None:
        """Score the predictions whose `labels` are the model's classes; None if there are none."""
        codes = find_class_indices(labels, self.model.classes_)
        if not (mask := (codes >= 0) & ~self.is_empty).any():
            return None
        samples = HeldOutSamples(codes[mask], groups[mask], is_cross_validated=False)
        return Performance(self.model, samples, self.predictions[mask], self.class_scores[mask])

    def build_figures(self, features: ArrayLike, labels: Array | None) -> list[ReportFigure]:
        """Build the histogram of the p-values, if the model gives any."""
        p_values = self.p_values[~np.isnan(self.p_values)]
        caption = "Samples like the training data fill the bins about evenly, as the line shows."
        draw = partial(plots.plot_p_values, p_values)
        return [ReportFigure("p-values", "p-values", draw, caption)] if len(p_values) else []
