"""A classifier that selects a small panel of features, and needs no others."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import softmax
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from subspan.base.encoder import EncodeCategories
from subspan.base.parameters import POSITIVE_INTEGER, Constraint
from subspan.base.schema import Schema, State, Tensor, check_state
from subspan.base.validation import check_weighted_samples
from subspan.classification.base import (
    BlockScorer,
    Classifier,
    DecisionScores,
    compute_cv_attributes,
)
from subspan.classification.base_learners import encode_one_hot
from subspan.classification.cross_validation import MIN_INVERSE_TEMPERATURE
from subspan.classification.forward_selection import (
    ClassStatistics,
    LinearDiscriminant,
    select_features,
)
from subspan.classification.preparation import prepare_training_data
from subspan.classification.stacking import fit_temperature_scaling
from subspan.classification.training_data import TrainingData
from subspan.core.arrays import Array, ArrayLike
from subspan.core.feature_weights import MIN_WITHIN_FRACTION
from subspan.core.matrix import wrap_matrix
from subspan.core.matrix.dispatch import load_into_memory
from subspan.core.matrix.validation import make_non_finite_error
from subspan.methods.base.fit_steps import encode_input_groups
from subspan.model_selection.out_of_fold import OutOfFoldResult
from subspan.model_selection.splitter import Fold

# The weights, in samples, that the covariance matrix's diagonal target may have. A strong one keeps
# the search from exploiting chance correlations among genes. Spectra need a weak one, since their
# classes differ by far less than their correlated variation.
PRIOR_SAMPLES = (100, 1, 0.001)
MIN_GAIN_Z_SCORE = 2  # by which a weaker prior must win, so that noise rarely selects one
MAX_CURVE_POINTS = 30
# Added to a distance before its logarithm, so that a sample at a centroid is no outlier.
DISTANCE_OFFSET = 1.0


@dataclass(repr=False, eq=False)
class PanelClassifier(Classifier):
    """Linear discriminant analysis on a panel of `n_features` features, such as biomarkers.

        log P(class | x) = log prior - inverse_temperature_ * D(x, class) + constant

    D is the Mahalanobis distance to the class mean, under a shrunken covariance matrix. It is not
    squared, so that a few extreme samples do not dominate the calibration. Forward selection adds
    the feature that best separates the classes that are still confused. It is repeated inside each
    of five folds, so the accuracy and the p-values have no selection bias.

    New samples may have all the features, or only the panel's: as a DataFrame with those columns,
    or as the array `X[:, get_support()]`.

    Parameters:
        n_features: The size of the panel. Each category of a categorical column counts as one. If X
            has fewer features, the panel has all of them.

    Attributes:
        panel_: The panel's feature indices, in order of selection, shape (n_features,). With
            categorical columns, they index `encoder_.encoded_names`.
        selection_frequencies_: The fraction of the folds that selected each feature of `panel_`.
        effects_: Shape (n_classes, n_features). Each class's mean minus that of the other samples,
            in pooled within-class standard deviations. The selection inflates these.
        panel_sizes_: Sizes from 1 to twice `n_features`.
        size_accuracies_: The cross-validated accuracy at each of `panel_sizes_`. Neither is saved.
        prior_samples_: The weight, in samples, of the diagonal matrix toward which the covariance
            matrix is shrunk. It is not saved.
        inverse_temperature_: The factor that calibrates the probabilities.
        outliers_: Boolean mask of the training samples that were excluded as gross outliers.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import PanelClassifier
        >>> X, y = load_wine(return_X_y=True)
        >>> model = PanelClassifier(n_features=3).fit(X, y)
        >>> model.predict(X[[0, 100, 170]][:, model.get_support()]).tolist()
        [0, 1, 2]
    """

    n_features: int = 10

    _constraints: ClassVar[dict[str, list[Constraint]]] = {"n_features": [POSITIVE_INTEGER]}
    _state_schema: ClassVar[dict[str, Schema]] = {
        "panel": Tensor("k", kinds="i"),
        "mean": Tensor("k"),
        "whitening": Tensor("k", "k"),
        "centroids": Tensor("c", "k"),
        "log_priors": Tensor("c"),
        "inverse_temperature": float,
        "selection_frequencies": Tensor("k"),
        "effects": Tensor("c", "k"),
    }

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike = None) -> Self:
        """Cross-validate the selection and the classifier together, and refit both to X.

        Parameters:
            X: Shape (n_samples, n_features), dense or sparse.
            y: Class labels, shape (n_samples,).
            groups: The specimen of each sample, shape (n_samples,). No fold splits a group. By
                default, replicates are detected.

        Returns:
            The fitted classifier.
        """
        self._check_parameters()
        samples, attributes = check_weighted_samples(self, X, y, groups)
        data = prepare_training_data(samples, "unordered")
        attributes["groups_"] = encode_input_groups(data.training_set)
        X, labels, log_priors, training = data.X, data.labels, data.log_priors, data.training_set
        size, max_size = (min(k * self.n_features, X.shape[1]) for k in (1, 2))
        sizes = np.unique([size, *np.geomspace(1, max_size, MAX_CURVE_POINTS).round().astype(int)])
        size_index = int(np.searchsorted(sizes, size))
        prior_samples, test, scores, temperatures, panels = _select_prior(data, sizes, size_index)
        final = select_features(X, labels, size, prior_samples)
        counts = np.sum(panels[:, :size, None] == final.indices, axis=(0, 1))
        predictions = np.array([score.log_odds.argmax(axis=1) for score in scores])

        indices = np.flatnonzero(training.included_mask)[test]
        tested = indices, labels[test], attributes["groups_"][indices]
        result = OutOfFoldResult(*tested, predictions[size_index], *scores[size_index])
        attributes |= {
            "panel_": final.indices,
            "mean_": final.mean,
            "whitening_": final.whitening,
            "centroids_": final.centroids,
            "log_priors_": log_priors,
            "inverse_temperature_": float(temperatures[size_index]),
            "selection_frequencies_": counts / max(len(panels), 1),
            "effects_": _compute_effects(X[:, final.indices], labels),
            "prior_samples_": prior_samples,
            "panel_sizes_": sizes,
            "size_accuracies_": np.sum(predictions == labels[test], axis=1) / max(len(test), 1),
            "outliers_": ~training.included_mask,
        }
        attributes |= compute_cv_attributes(result, training.original_input.labels)
        return self._set_fitted_attributes(attributes)

    def get_support(self, indices: bool = False) -> Array:
        """Return a boolean mask of the input features that the model needs, or their `indices`."""
        check_is_fitted(self)
        encoder = getattr(self, "encoder_", None)
        columns = encoder.input_indices[self.panel_] if encoder else self.panel_
        return np.unique(columns) if indices else np.isin(np.arange(self.n_features_in_), columns)

    def _select_inputs(self, support: Array) -> Self:
        """Return a shallow copy whose input is the features in the mask `support`."""
        model, mask = copy(self), support
        model.n_features_in_ = int(support.sum())
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_[support]
        if encoder := getattr(self, "encoder_", None):
            names, mask = encoder._input_names[support], support[encoder.input_indices]
            categories = {k: v for k, v in encoder.categories_.items() if k in names}
            model.encoder_ = EncodeCategories.from_fitted(names, categories, None)
        model.panel_ = np.searchsorted(np.flatnonzero(mask), self.panel_)
        return model

    def _map_score_blocks(self, X: ArrayLike, function: Callable[[DecisionScores], Array]) -> Array:
        """Score X, which may have only the panel's features."""
        model = self._select_inputs(self.get_support())
        columns = getattr(X, "column_names", getattr(X, "columns", None))
        names = list(getattr(model, "feature_names_in_", ()))
        if columns is not None and names and set(names) <= set(columns):
            X = _safe_indexing(X, names, axis=1)
        elif getattr(X, "shape", ())[1:] != (model.n_features_in_,):
            model = self
        return Classifier._map_score_blocks(model, X, function)

    def _make_block_scorer(self, X: ArrayLike) -> tuple[BlockScorer, int]:
        """Check that the panel's features are finite, and return a function that scores a slice."""
        X = load_into_memory(X)
        if len(wrap_matrix(X[:, self.panel_]).find_nonfinite()):
            raise make_non_finite_error(wrap_matrix(X))
        model = LinearDiscriminant(self.panel_, self.mean_, self.whitening_, self.centroids_)

        def score_block(batch: slice) -> DecisionScores:
            distances = model.compute_distances(X[batch])
            return _compute_scores(distances, self.inverse_temperature_, self.log_priors_)

        return score_block, len(self.panel_)

    def _stores_training_data(self) -> bool:
        """Return False, since the model stores only means and covariances."""
        return False

    def _restore_state(self, fitted: State) -> None:
        """Restore the fitted attributes, after checking that the panel's indices are in range."""
        panel, d = fitted["panel"], fitted["n_features_in"]
        check_state(
            0 <= panel.min() <= panel.max() < d, f"panel must have indices from 0 to {d - 1}"
        )
        super()._restore_state(fitted)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _PanelValidation(NamedTuple):
    """The out-of-fold results of the panels of each size, under one prior.

    Attributes:
        prior_samples: The argument of `select_features`.
        indices: The indices of the tested samples.
        scores: Their calibrated scores at each size.
        inverse_temperatures: The factor that calibrates each size, shape (n_sizes,).
        panels: The folds' panels, shape (n_folds, largest size).
    """

    prior_samples: float
    indices: Array
    scores: list[DecisionScores]
    inverse_temperatures: Array
    panels: Array


def _select_prior(data: TrainingData, sizes: Array, size_index: int) -> _PanelValidation:
    """Cross-validate each prior. A weaker one must lower the Brier score at `size_index` to win."""
    folds = data.split(limit_test_samples=True)
    best, *candidates = (_cross_validate_sizes(data, folds, sizes, p) for p in PRIOR_SAMPLES)
    targets = encode_one_hot(data.labels[best.indices], len(data.log_priors))
    groups = np.unique_inverse(data.groups[best.indices]).inverse_indices

    def compute_losses(validation: _PanelValidation) -> Array:
        """Compute the Brier score of each tested group, summed over its samples."""
        probabilities = softmax(validation.scores[size_index].log_odds, axis=1)
        return np.bincount(groups, np.sum((probabilities - targets) ** 2, axis=1))

    for candidate in candidates:
        gains = compute_losses(best) - compute_losses(candidate)
        if gains.sum() > MIN_GAIN_Z_SCORE * np.linalg.norm(gains):
            best = candidate
    return best


def _cross_validate_sizes(
    data: TrainingData, folds: list[Fold], sizes: Array, prior_samples: float
) -> _PanelValidation:
    """Select a panel in each fold, and test its leading features at each of the sorted `sizes`."""
    panels = np.zeros((len(folds), sizes[-1]), np.intp)
    parts = [np.zeros((len(sizes), 0, len(data.log_priors)))]
    for index, (train, test) in enumerate(folds):
        model = select_features(data.X[train], data.labels[train], sizes[-1], prior_samples)
        panels[index], X_test = model.indices, data.X[test]
        parts.append(np.array([model.compute_distances(X_test, size) for size in sizes]))
    indices = np.concatenate([np.arange(0), *(fold.test for fold in folds)])
    distances, temperatures = np.concatenate(parts, axis=1), np.ones(len(sizes))
    if len(indices):
        estimates = fit_temperature_scaling(-distances, data.labels[indices], data.log_priors)
        temperatures = np.maximum(estimates, MIN_INVERSE_TEMPERATURE)
    pairs = zip(distances, temperatures, strict=True)
    scores = [_compute_scores(*pair, data.log_priors) for pair in pairs]
    return _PanelValidation(prior_samples, indices, scores, temperatures, panels)


def _compute_scores(
    distances: Array, inverse_temperature: float, log_priors: Array
) -> DecisionScores:
    """Convert Mahalanobis `distances`, shape (n_samples, n_classes), to scores."""
    nearest = distances.min(axis=1, keepdims=True)
    log_odds = log_priors - inverse_temperature * distances
    return DecisionScores(log_odds, np.log(nearest + DISTANCE_OFFSET))


def _compute_effects(X: ArrayLike, labels: Array) -> Array:
    """Compute Cohen's d of each class against the others, shape (n_classes, n_features)."""
    statistics = ClassStatistics.from_samples(X, labels)
    other_fractions = 1 - np.bincount(labels) / len(labels)
    stds = np.sqrt(np.maximum(statistics.variances, MIN_WITHIN_FRACTION))
    return statistics.means / other_fractions[:, None] / stds
