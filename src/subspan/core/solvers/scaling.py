"""Conventions for the norms and signs of eigenvectors, which the eigenproblem does not fix."""

import numpy as np

from subspan.core import linalg
from subspan.core.arrays import Array, compute_squared_norms, make_batches
from subspan.core.matrix import blocks
from subspan.core.solvers.eigenpairs import Eigenpairs

SCALINGS = ("unit", "whiten", "weighted", "balanced", "orthonormal")
UNIT_NORM_SCALINGS = ("unit", "orthonormal")
SIGN_TIE_TOLERANCE = 1e-7  # a relative difference that rounding could reverse


def scale_eigenvectors(
    whitened: Eigenpairs, scaling: str, half_saturation: float, n_samples: int
) -> Eigenpairs:
    """Rescale generalized eigenvectors according to a method's `scaling` parameter.

    Parameters:
        whitened: Eigenpairs with v'(Sw + delta I)v = 1, and vectors of shape (rank, k).
        scaling: "whiten" changes nothing. "weighted" multiplies v by sqrt(lambda), and "balanced"
            by sqrt(n) lambda / (lambda + h). For "unit" and "orthonormal", see `normalize_columns`.
        half_saturation: h, the eigenvalue at which "balanced" gives half of its maximum weight.
        n_samples: n. Its factor makes the outputs of order 1, as later pipeline steps expect.

    Returns:
        The same eigenvalues, with the rescaled vectors.
    """
    values, vectors = whitened
    if scaling == "weighted":
        vectors = vectors * np.sqrt(values)
    elif scaling == "balanced":
        vectors = vectors * (np.sqrt(n_samples) * values / (values + half_saturation))
    elif scaling in UNIT_NORM_SCALINGS:
        vectors = normalize_columns(vectors, scaling)
    return Eigenpairs(values, vectors)


def normalize_columns(vectors: Array, scaling: str) -> Array:
    """Scale each column to unit norm if `scaling` is "unit"; otherwise orthonormalize in order."""
    if scaling == "unit":
        return vectors / np.sqrt(compute_squared_norms(vectors.T))
    return linalg.orthonormalize(vectors)


def canonicalize_signs(components: Array) -> Array:
    """Flip each component's sign so that its first entry of largest magnitude is positive.

    `components` has shape (n_components, n_features), and is modified in place if C-contiguous.
    """
    components = np.ascontiguousarray(components)
    for batch in make_batches(len(components), blocks.SIZE // 8 // components.shape[1]):
        block, magnitudes = components[batch], np.abs(components[batch])
        is_largest = magnitudes >= (1 - SIGN_TIE_TOLERANCE) * magnitudes.max(axis=1, keepdims=True)
        block[block[np.arange(len(block)), is_largest.argmax(axis=1)] < 0] *= -1
    return components
