"""Feature extraction from a recognizer's samples, and projection to unit-norm embeddings.

Arrays of features and of embeddings have shape (n_samples, n_views, n_dimensions).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subspan.core.arrays import Array, matmul
from subspan.core.labels import split_indices_by_label
from subspan.core.protocols import Transformer
from subspan.exceptions import InvalidParameterError
from subspan.faces.features.config import DEFAULT_CONFIG, FeatureConfig
from subspan.faces.features.gabor_descriptor import (
    CENTER_VIEW,
    PoolingView,
    build_probe_views,
    build_training_views,
    extract_gabor_features,
    get_flip_permutation,
)
from subspan.utils.threads import parallel_map

# Augmented copies per image: as many as it takes to reach the target, within these limits.
MIN_COPIES, MAX_COPIES, TARGET_SAMPLE_COUNT = 3, 5, 1600
MIN_NORM = 1e-30  # replaces a zero norm as a divisor, in float32


@dataclass(frozen=True)
class FeatureExtractor:
    """Computes the built-in Gabor features, applies custom `steps`, or passes embeddings on."""

    steps: Transformer | None = None
    precomputed: bool = False
    columns: list[str] | None = None  # of embeddings that came as a table
    config: FeatureConfig = DEFAULT_CONFIG
    uses_network: bool = False  # the embeddings are SFace's

    @staticmethod
    def from_parameter(
        features: object, is_embedding: bool, columns: list[str] | None
    ) -> FeatureExtractor:
        """Build the extractor that the `features` parameter of `FaceRecognizer` specifies."""
        if features is None or (isinstance(features, str) and features == "precomputed"):
            return FeatureExtractor(None, is_embedding or features is not None, columns)
        from sklearn.pipeline import make_pipeline

        steps: list[Any] = list(features) if isinstance(features, list | tuple) else [features]
        if not steps or not all(hasattr(step, "transform") for step in steps):
            raise InvalidParameterError(
                "The 'features' parameter of FaceRecognizer must be None, 'precomputed', or image "
                f"preprocessing steps. Got {features!r}."
            )
        transformer = steps[0] if len(steps) == 1 else make_pipeline(*steps)
        return FeatureExtractor(transformer, is_embedding, columns)

    @property
    def is_builtin(self) -> bool:
        """Whether this extractor computes the built-in Gabor features."""
        return self.steps is None and not self.precomputed

    def extract_probe_views(self, samples: Array) -> Array:
        """Extract each probe's features: centered and, if built-in, at four shifts."""
        return self._extract_views(samples, build_probe_views(self.config))

    def extract_gallery_views(self, samples: Array) -> Array:
        """Extract the features of each image and of its horizontal flip."""
        return self.add_flipped_features(samples, self._extract_views(samples, [CENTER_VIEW]))

    def add_flipped_features(self, samples: Array, centered: Array) -> Array:
        """Append the features of the flipped `samples` to `centered`, their unshifted features."""
        if self.precomputed:
            return centered
        if self.is_builtin and not self.config.refilters_flips:
            return self.add_flips_by_permutation(centered)
        return np.hstack([centered, self._extract_views(samples[:, :, ::-1], [CENTER_VIEW])])

    def add_flips_by_permutation(self, features: Array) -> Array:
        """Append a horizontally flipped copy of each view, by permuting the built-in features."""
        return np.hstack([features, features.take(get_flip_permutation(self.config), axis=2)])

    def extract_feature_sets(self, samples: Array) -> tuple[Array, Array, Array]:
        """Extract the (training, reference, probe) features of a gallery's samples.

        Built-in training features are augmented with shifted and darkened copies, so that the
        projection becomes invariant to shifts and shadows.
        """
        if not self.is_builtin:
            references = self.extract_gallery_views(samples)
            return references, references, references[:, :1]
        n, config = len(samples), self.config
        budget = max(config.max_augmented_samples // n - 1, 0)
        n_copies = min(max(TARGET_SAMPLE_COUNT // n - 1, MIN_COPIES), MAX_COPIES, budget)
        gammas = config.training_gammas[: n_copies // 2]  # shifts matter more

        views, shifts = build_probe_views(config), build_training_views(config)
        n_shifts, first = n_copies - len(gammas), len(views)
        features = np.empty((n, first + n_shifts, config.n_features), np.float32)
        # An image's content selects its shifts, so that the order of the samples has no effect.
        offsets = samples.sum(axis=(1, 2), dtype=np.int64) % len(shifts)

        def extract_subset(indices: Array) -> None:
            """Store the features of the samples at `indices`, which have the same shifts."""
            selected = (offsets[indices[0]] + 3 * np.arange(n_shifts)) % len(shifts)
            features[indices] = self._extract_views(
                samples[indices], views + [shifts[i] for i in selected]
            )

        parallel_map(extract_subset, split_indices_by_label(offsets))
        probes = features[:, :first]
        copies = [probes[:, :1], features[:, first:]]
        for gamma in gammas:
            darkened = np.rint(255 * (np.arange(256) / 255) ** gamma).astype(np.uint8)[samples]
            copies.append(self._extract_views(darkened, [CENTER_VIEW]))
        return np.hstack(copies), self.add_flipped_features(samples, probes[:, :1]), probes.copy()

    def _extract_views(self, samples: Array, views: list[PoolingView]) -> Array:
        """Extract the built-in features for each of `views`; other features have a single view."""
        if self.is_builtin:
            return extract_gabor_features(samples, views, self.config)
        features = samples if self.steps is None else _apply_transformer(self.steps, samples)
        return features.reshape(len(samples), 1, -1)


@dataclass(frozen=True)
class FaceProjection:
    """A learned linear map, any other fitted `transformer`, or by default the identity map."""

    mean: Array | None = None
    components: Array | None = None
    transformer: Transformer | None = None

    @property
    def is_fitted(self) -> bool:
        """Whether this is a learned map rather than the identity."""
        return self.components is not None or self.transformer is not None

    def embed_features(self, features: Array) -> Array:
        """Project each view of each sample, and normalize it to unit norm."""
        Z = self._project_features(features.reshape(-1, features.shape[2]))
        Z = Z / np.maximum(np.linalg.norm(Z, axis=1, keepdims=True), MIN_NORM)
        return Z.astype(np.float32, copy=False).reshape(*features.shape[:2], -1)

    def compute_norms(self, features: Array) -> Array:
        """Compute the norm of each sample's first view after projection, before normalization."""
        return np.linalg.norm(self._project_features(features[:, 0]), axis=1)

    def _project_features(self, X: Array) -> Array:
        """Map X from shape (n_samples, n_features) to (n_samples, n_components)."""
        if self.transformer is not None:
            return _apply_transformer(self.transformer, X)
        if self.mean is None or self.components is None:
            return X
        centered = X - self.mean.astype(X.dtype)
        return matmul(centered.astype(np.float32, copy=False), self.components.T)


def _apply_transformer(transformer: Transformer, X: Array) -> Array:
    """Transform X, reporting a `ValueError` from another library's transformer as bad input."""
    from subspan.base.cloning import transform_to_numpy  # imports scikit-learn

    return transform_to_numpy(transformer, X)
