"""Fitting of a recognizer's projection to features of shape (n_samples, n_views, n_features).

scikit-learn is imported on use, so that a saved recognizer starts quickly.
"""

from typing import Any

import numpy as np

from subspan.core.arrays import Array
from subspan.core.protocols import Transformer
from subspan.faces.features.config import FeatureConfig
from subspan.faces.features.extractor import FaceProjection, FeatureExtractor
from subspan.faces.features.gabor_descriptor import get_flip_permutation

MAX_WITHIN_NEIGHBORS = 60  # per sample; more only take longer


def fit_default_projection(
    extractor: FeatureExtractor, features: Array, identities: Array
) -> FaceProjection:
    """Fit LMTS to all views of `features`, with the parameters in the extractor's config."""
    X, y = _flatten_views(features, identities)
    if extractor.is_builtin:
        return _fit_symmetric_projection(X, y, extractor.config)
    lmts = _fit_lmts(X, y, extractor.config)
    components = lmts.components_
    if extractor.uses_network:
        # Impostors differ in directions that a small gallery does not span. The within-class
        # scatter is zero along those, so whitening divides them by the root of the ridge alone.
        complement = np.linalg.svd(components)[2][len(components) :]
        components = np.vstack([components, complement / np.sqrt(lmts.delta_)])
    return FaceProjection(lmts.mean_, components.astype(np.float32))


def fit_custom_projection(
    method: Transformer, extractor: FeatureExtractor, features: Array, y: Array, *, is_subset: bool
) -> FaceProjection:
    """Fit a clone of the user's `method` to all views of `features`, including their flips.

    `is_subset` marks a training fold, for which dimensions that exceed its rank are clipped.
    """
    from subspan.base.cloning import clone_and_fit, fit_with_clipped_dimensions
    from subspan.methods.base import Subspace

    views = extractor.add_flips_by_permutation(features) if extractor.is_builtin else features
    fit = fit_with_clipped_dimensions if is_subset else clone_and_fit
    model = fit(method, *_flatten_views(views, y), groups=None)
    if isinstance(model, Subspace) and model.is_plain_map and model.kernel_ is None:
        return FaceProjection(model.mean_, model.components_.astype(np.float32))
    return FaceProjection(transformer=model)


def _fit_symmetric_projection(X: Array, y: Array, config: FeatureConfig) -> FaceProjection:
    """Fit LMTS to the flip-invariant part of the Gabor features X.

    A face and its flip have one identity, so only their mean is discriminative. That has half the
    dimensions, and needs no flipped samples.
    """
    flipped = get_flip_permutation(config)
    half = np.flatnonzero(np.arange(len(flipped)) <= flipped)
    symmetric = (X.take(half, axis=1) + X.take(flipped[half], axis=1)) / 2
    # Among many images of one identity, the nearest few all have the same lighting.
    n_within = max(np.bincount(y).max() // 2, config.lmts_params["n_within"])
    lmts = _fit_lmts(symmetric, y, config, n_within=min(n_within, MAX_WITHIN_NEIGHBORS))
    mean, components = np.empty(X.shape[1]), np.zeros((lmts.n_components_, X.shape[1]), np.float32)
    for indices in (half, flipped[half]):
        mean[indices] = lmts.mean_
        components[:, indices] += lmts.components_ / 2
    return FaceProjection(mean, components)


def _fit_lmts(X: Array, y: Array, config: FeatureConfig, **overrides: Any) -> Any:
    """Fit LMTS with max(n_classes - 1, config.min_components) components, clipped to the rank."""
    from subspan.base.cloning import fit_with_clipped_dimensions
    from subspan.methods.lmts import LMTS

    n_components = min(max(len(np.unique(y)) - 1, config.min_components), len(X) - 1, X.shape[1])
    return fit_with_clipped_dimensions(LMTS(n_components, **config.lmts_params | overrides), X, y)


def _flatten_views(features: Array, identities: Array) -> tuple[Array, Array]:
    """Return (X, y), in which each view of each sample is a separate sample."""
    return features.reshape(-1, features.shape[2]), np.repeat(identities, features.shape[1])
