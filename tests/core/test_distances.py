"""Squared distances from inner products, compared with SciPy's."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from subspan.core.arrays import compute_squared_norms
from subspan.core.distances import compute_squared_distances


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_compute_squared_distances_matches_cdist(dtype, tolerance):
    rng = np.random.default_rng(0)
    X, Y = (rng.normal(size=(n_samples, 5)).astype(dtype) for n_samples in (7, 4))
    Y[0] = X[0]
    arguments = X @ Y.T, compute_squared_norms(X)[:, None], compute_squared_norms(Y)
    copies = [argument.copy() for argument in arguments]

    result = compute_squared_distances(*arguments)

    assert result.dtype == dtype
    np.testing.assert_allclose(result, cdist(X, Y, "sqeuclidean"), atol=tolerance)
    np.testing.assert_equal(arguments, copies)  # the arguments are not modified


def test_compute_squared_distances_accepts_paired_samples():
    X, Y = np.random.default_rng(0).normal(size=(2, 6, 3))
    inner = np.sum(X * Y, axis=1)
    result = compute_squared_distances(inner, compute_squared_norms(X), compute_squared_norms(Y))
    np.testing.assert_allclose(result, cdist(X, Y, "sqeuclidean").diagonal())
