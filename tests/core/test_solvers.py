"""The accuracy of the eigensolvers."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import assert_same_geometry, make_blobs
from scipy import optimize, sparse
from sklearn.base import clone

from subspan import LDA, LMTS, NDP, NMMP, NPE
from subspan.core.solvers.eigenpairs import compute_top_eigenpairs
from subspan.core.solvers.krylov import MAX_RESIDUAL, iterate_top_eigenpairs
from subspan.core.solvers.newton import minimize_in_box
from subspan.exceptions import InvalidDataError

# The smallest sizes at which the solver works in float32.
LARGE_SHAPES = {"wide": (300, 400), "compact": (600, 260), "tall": (4100, 256)}


def fit_both_precisions(model, X, y):
    return clone(model).fit(X, y), clone(model).set_params(precision="exact").fit(X, y)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        *((LMTS(8), shape) for shape in LARGE_SHAPES),
        (LMTS(), "wide"),
        (LDA(), "wide"),
        (LDA(), "compact"),
        (NPE(8), "wide"),
        (NPE(8), "compact"),
        (LMTS(8, kernel="rbf", n_landmarks=260), "compact"),
    ],
    ids=str,
)
def test_mixed_precision_matches_exact_solve(model, shape):
    X, y = make_blobs(*LARGE_SHAPES[shape], c=9, separation=0.5)
    mixed, exact = fit_both_precisions(model, X, y)
    assert (mixed.precision_, exact.precision_) == ("float32", "exact")
    assert mixed.delta_ == pytest.approx(exact.delta_, rel=1e-3)
    assert mixed.components_.dtype == np.float64
    np.testing.assert_allclose(mixed.eigenvalues_, exact.eigenvalues_, rtol=5e-3)
    assert_same_geometry(mixed.transform(X[:100]), exact.transform(X[:100]), 0.02)


def test_mixed_precision_is_invariant_to_sample_order_label_names_and_sparsity():
    X, y = make_blobs(300, 400, separation=0.5)
    order, model = np.random.default_rng(0).permutation(300), LMTS(20)
    expected = model.fit(X, y).transform(X)
    assert_same_geometry(model.fit(X[order], -y[order]).transform(X), expected, 1e-3)
    assert_same_geometry(model.fit(sparse.csr_array(X), y).transform(X), expected, 1e-3)


def add_nuisance(X, scale, rank=5):
    rng = np.random.default_rng(1)
    return X + scale * rng.normal(size=(len(X), rank)) @ rng.normal(size=(rank, X.shape[1]))


@pytest.mark.parametrize(("shape", "scale"), [("wide", 40), ("compact", 1000)])
def test_large_residual_continues_in_float64(shape, scale):
    X, y = make_blobs(*LARGE_SHAPES[shape], separation=0.5)
    model = LMTS(3, ridge=1e-7, n_within=4, standardize=False, outliers=None, replicates=None)
    mixed, exact = fit_both_precisions(model, add_nuisance(X, scale), y)
    assert mixed.precision_ == "float64"
    np.testing.assert_allclose(mixed.eigenvalues_, exact.eigenvalues_, rtol=5e-3)


@pytest.mark.parametrize(
    ("shape", "separation", "scale", "rank"),
    [((900, 300), 0.15, 58, 5), ((900, 300), 0.5, 6, 260), ((300, 420), 0.4, 6, 180)],
)
def test_ridge_search_continues_below_float32_limit(shape, separation, scale, rank):
    X, y = make_blobs(*shape, separation=separation)
    mixed, exact = fit_both_precisions(LMTS(3), add_nuisance(X, scale, rank), y)
    assert mixed.ridge_ == exact.ridge_ < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_ridge_search_passes_local_minimum_at_high_loss(seed):
    X, y = make_blobs(300, 40, separation=1, seed=seed)
    assert LDA().fit(add_nuisance(X, 100, rank=25), y).ridge_ < 1e-3


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_values_beyond_float32_range_are_solved_exactly(scale):
    X, y = make_blobs(300, 400)
    assert LMTS(standardize=False).fit(scale * X, y).precision_ == "exact"


def test_dependent_samples_keep_exact_rank():
    X, y = make_blobs(300, 40)
    X = X @ np.random.default_rng(1).normal(size=(40, 400))
    mixed, exact = fit_both_precisions(LMTS("all", ridge=0.1), X, y)
    assert mixed.n_components_ == 40
    np.testing.assert_allclose(mixed.eigenvalues_, exact.eigenvalues_, rtol=1e-3)


@pytest.mark.parametrize(
    "model",
    [LMTS(ridge="paper"), LMTS(outliers="weight"), LDA(ridge=0), NDP(), NMMP(ridge=1)],
    ids=repr,
)
def test_published_settings_and_other_solvers_are_exact(model):
    assert model.fit(*make_blobs(300, 260)).precision_ == "exact"


@given(st.integers(1, 12), st.integers(0, 99), st.sampled_from([np.float32, np.float64]))
def test_krylov_pairs_are_orthonormal_and_converged(k, seed, dtype):
    rng = np.random.default_rng(seed)
    basis, spectrum = np.linalg.qr(rng.normal(size=(80, 80)))[0], 0.8 ** np.arange(80) - 0.01
    matrix, start = (basis * spectrum @ basis.T).astype(dtype), rng.normal(size=(80, k))
    values, vectors = iterate_top_eigenpairs(partial(np.matmul, matrix), start.astype(dtype))
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-4)
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    assert (residuals <= MAX_RESIDUAL * values).all()
    assert (values <= spectrum[:k] + 1e-5).all()  # Cauchy's interlacing theorem
    assert values.sum() > 0.75 * spectrum[:k].sum()


@given(st.integers(0, 99))
def test_newton_matches_scipy_on_bounded_quadratic(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(6, 3)), 2 * rng.normal(size=6)

    def evaluate(x):
        return np.sum((A @ x - b) ** 2) / 2, A.T @ (A @ x - b), A.T @ A

    value = minimize_in_box(evaluate, np.full(3, 0.5), np.zeros(3), np.ones(3), 1e-10)[1]
    assert value == pytest.approx(optimize.lsq_linear(A, b, (0, 1)).cost, abs=1e-6)


@pytest.mark.parametrize("k", [5, 100])
def test_compute_top_eigenpairs_matches_numpy(k):
    matrix = np.random.default_rng(0).normal(size=(150, 150))
    values, vectors = compute_top_eigenpairs(matrix + matrix.T, k)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix + matrix.T)[::-1][:k])
    np.testing.assert_allclose((matrix + matrix.T) @ vectors, vectors * values, atol=1e-10)


@pytest.mark.parametrize("size", [5, 150])
def test_compute_top_eigenpairs_reports_overflow_as_invalid_data(size):
    with pytest.raises(InvalidDataError, match="overflows"):
        compute_top_eigenpairs(np.full((size, size), np.inf), 2)
