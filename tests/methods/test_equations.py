"""Every method against a literal reference, on wide and tall data, and against special cases."""

import numpy as np
import pytest
from reference import methods as ref
from reference import primitives
from samples import assert_equal_up_to_sign, assert_same_geometry, make_blobs
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn import decomposition
from sklearn.base import clone
from sklearn.metrics import pairwise

from subspan import (
    DCV,
    DLA,
    LDA,
    LDE,
    LFDA,
    LMTS,
    LPP,
    LSDA,
    MFA,
    NDA,
    NDP,
    NMMC,
    NMMP,
    NPE,
    PCA,
    GraphEmbedding,
)
from subspan.exceptions import InvalidParameterError

FIXED = {"ridge": 0.1, "standardize": False}
RATIO_METHODS = [
    (LDA(), ref.compute_lda_scatters),
    (LMTS(outliers=None), ref.compute_lmts_scatters),
    (NDP(solver="eigen", n_within=3), lambda X, y: ref.compute_ndp_scatters(X, y, 3)),
    (NDA(), ref.compute_nda_scatters),
    (MFA(), ref.compute_mfa_scatters),
    (MFA(pairs="classes"), ref.compute_mfa_by_class_scatters),
    (LDE(), ref.compute_lde_scatters),
    (NPE(n_within=3), ref.compute_npe_scatters),
    (NPE(supervised=False), ref.compute_unsupervised_npe_scatters),
    (LPP(), ref.compute_lpp_scatters),
    (LPP(supervised=False), ref.compute_unsupervised_lpp_scatters),
    (LFDA(), ref.compute_lfda_scatters),
    (LSDA(), ref.compute_lsda_scatters),
    (LSDA(n_neighbors=8), lambda X, y: ref.compute_lsda_scatters(X, y, 8)),
    (NMMP(solver="eigen"), ref.compute_nmmp_scatters),
    (DCV(solver="eigen"), ref.compute_lda_scatters),
]


@pytest.fixture(params=[(37, 50, 50), (37, 50, 9), (61, 9, 9), (61, 9, 6)], ids=str)
def data(request):
    """Return wide or tall data, of full or deficient rank, with unequal class sizes."""
    n, d, rank = request.param
    X, y = make_blobs(n, rank, separation=0.5)
    X = X @ np.random.default_rng(1).normal(size=(rank, d)) if rank < d else X
    return X - X.mean(axis=0), y


@pytest.mark.parametrize(
    ("model", "reference"), RATIO_METHODS, ids=[repr(m) for m, _ in RATIO_METHODS]
)
def test_ratio_method_matches_reference(model, reference, data):
    X, y = data
    between, within = reference(X, y)
    values, components = primitives.solve_generalized(
        X, between, within, primitives.compute_delta(X, within, 0.1), 3
    )
    model = clone(model).set_params(n_components=3, **FIXED, scaling="whiten").fit(X + 5, y)
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-8)
    assert_equal_up_to_sign(model.components_, components)
    np.testing.assert_allclose(model.transform(X + 5), X @ model.components_.T, atol=1e-10)


@pytest.mark.parametrize(
    ("model", "reference"), [(NMMC, ref.compute_nmmc_scatters), (DLA, ref.compute_dla_scatters)]
)
def test_difference_method_matches_reference(model, reference, data):
    between, within = reference(*data)
    values, components = primitives.compute_top_eigenpairs(data[0], between - within, 3)
    fitted = model(3, standardize=False).fit(*data)
    np.testing.assert_allclose(fitted.eigenvalues_, values, rtol=1e-8)
    assert_equal_up_to_sign(fitted.components_, components)


def test_stepwise_nmmc_recomputes_neighbors():
    X, y = make_blobs(40, 8, separation=0.5)
    components = np.eye(8)
    for size in (6, 4, 2):
        Z = X @ components.T
        components = (
            primitives.compute_top_eigenpairs(
                Z, np.subtract(*ref.compute_nmmc_scatters(Z, y)), size
            )[1]
            @ components
        )
    assert_equal_up_to_sign(NMMC(2, n_steps=3, standardize=False).fit(X, y).components_, components)


def test_pca_matches_reference(data):
    values, components = primitives.compute_top_eigenpairs(
        data[0], primitives.sum_outer_products(data[0]), 4
    )
    model = PCA(4).fit(data[0])
    np.testing.assert_allclose(model.eigenvalues_, values)
    assert_equal_up_to_sign(model.components_, components)


@pytest.mark.parametrize(
    ("model", "reference"), [(NMMP, ref.compute_nmmp_scatters), (LDA, ref.compute_lda_scatters)]
)
def test_trace_ratio_matches_reference(model, reference, data):
    X, y = data
    between, within = reference(X, y)
    within = within + primitives.compute_delta(X, within, 0.1) * np.eye(X.shape[1])
    ratio, components = ref.solve_trace_ratio(X, between, within, 2)
    fitted = model(2, **FIXED, solver="trace_ratio").fit(X, y)
    assert fitted.trace_ratio_ == pytest.approx(ratio)
    assert abs(fitted.eigenvalues_.sum()) < 1e-8 * np.trace(between)
    assert_equal_up_to_sign(fitted.components_, components, 1e-6)


def test_published_lmts_matches_reference(data):
    X, y = data[0] + 3, data[1]
    weights = ref.compute_lmts_weights(X, y)
    threshold = ref.compute_lmts_threshold(weights, 0.7)
    delta = 0.01 * np.mean([max(row) for row in X]) ** 2
    scatters = ref.compute_lmts_scatters(X, y, among=np.flatnonzero(weights <= threshold))
    model = LMTS(3, ridge="paper", outliers="weight", scaling="whiten").fit(X, y)
    np.testing.assert_array_equal(model.sample_weights_, weights)
    np.testing.assert_allclose(model.accumulation_, np.cumsum(sorted(weights)) / weights.sum())
    assert (model.outlier_threshold_, model.delta_) == (threshold, pytest.approx(delta))
    assert model.outliers_.any()
    np.testing.assert_array_equal(model.outliers_, weights > threshold)
    assert_equal_up_to_sign(
        model.components_, primitives.solve_generalized(X, *scatters, delta, 3)[1]
    )
    explicit = LMTS(**FIXED, outliers="weight", outlier_threshold=12).fit(X, y)
    np.testing.assert_array_equal(explicit.outliers_, weights > 12)


@pytest.mark.parametrize("n_duplicates", [0, 5])
def test_ndp_equals_dcv_and_satisfies_theorem_1(n_duplicates):
    X, y = make_blobs(25, 40, c=5)
    X, y = np.vstack([X, X[:n_duplicates]]), np.append(y, y[:n_duplicates])
    model, common = NDP().fit(X, y), ref.compute_common_vectors(X, y)
    assert (model.solver_, model.n_components_) == ("null_space", 4)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-10)
    assert subspace_angles(model.components_.T, (common[1:] - common[0]).T).max() < 1e-7
    np.testing.assert_allclose(model.transform(X), model.common_vectors_[y], atol=1e-9)
    assert_same_geometry(model.transform(X + X**2), DCV().fit(X, y).transform(X + X**2))


@pytest.mark.parametrize(
    ("model", "reference"), [(NDP, ref.compute_ndp_scatters), (DCV, ref.compute_lda_scatters)]
)
def test_null_space_method_matches_reference(model, reference):
    X, y = make_blobs(27, 40, c=5)
    values, components = ref.solve_in_null_space(X, *reference(X, y), 4)
    fitted = model().fit(X, y)
    np.testing.assert_allclose(fitted.eigenvalues_, values, rtol=1e-8)
    assert_equal_up_to_sign(fitted.components_, components)


def test_ndp_keeps_all_components_if_graph_is_disconnected():
    X, y = make_blobs(24, 40)
    X[y >= 2] += 100
    model = NDP(n_between=1).fit(X, y)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-9)


def test_ndp_reports_eigen_solver_without_null_space():
    model = NDP().fit(*make_blobs(80, 6))
    assert model.solver_ == "eigen"
    assert model.ridge_ > 0


@pytest.mark.parametrize("separation", [0.3, 1])
def test_default_lmts_interpolates_with_lda(separation, shape):
    X, y = make_blobs(*shape, separation=separation)
    model = LMTS(3, standardize=False, outliers=None).fit(X, y)
    locality, X = model.locality_, X - X.mean(axis=0)
    between, within = (
        locality * graph + (1 - locality) * 2 * k * lda
        for graph, lda, k in zip(
            ref.compute_lmts_scatters(X, y), ref.compute_lda_scatters(X, y), (8, 4), strict=True
        )
    )
    values, components = primitives.solve_generalized(
        X, between, within, primitives.compute_delta(X, within, model.ridge_), 3
    )
    weights = np.sqrt(len(y)) * values / (values + (0.05 + 0.45 * locality) * values.mean())
    assert_equal_up_to_sign(model.components_, components * weights[:, None])


def test_pca_explained_variance_matches_sklearn(data):
    actual, expected = PCA(0.8).fit(data[0]), decomposition.PCA(0.8).fit(data[0])
    np.testing.assert_allclose(actual.explained_variance_, expected.explained_variance_)
    np.testing.assert_allclose(actual.explained_variance_ratio_, expected.explained_variance_ratio_)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (NMMP(2), "standardized-orthonormal"),
        (NMMP(2, standardize=False), "orthonormal"),
        (LMTS(2, scaling="orthonormal"), "orthonormal"),
        (LMTS(2, scaling="orthonormal", kernel="rbf"), "kernel-orthonormal"),
    ],
)
def test_scaling_attribute_describes_components(model, expected, data):
    X = data[0] * np.geomspace(0.1, 10, data[0].shape[1])
    V = model.fit(X, data[1]).components_
    assert model.scaling_ == expected
    assert np.allclose(V @ V.T, np.eye(2)) == (expected == "orthonormal")
    if expected == "standardized-orthonormal":
        np.testing.assert_allclose((V / model.feature_weights_**2) @ V.T, np.eye(2), atol=1e-9)


def test_scalings_match_their_definitions(data):
    fits = {
        name: LMTS(3, **FIXED, n_within=4, outliers=None, scaling=name).fit(*data)
        for name in ("whiten", "weighted", "unit", "orthonormal", "balanced")
    }
    whitened, values = fits["whiten"].components_, fits["whiten"].eigenvalues_[:, None]
    saturation = values / (values + values.mean() / 2) * np.sqrt(len(data[1]))
    assert_equal_up_to_sign(fits["weighted"].components_, whitened * np.sqrt(values))
    assert_equal_up_to_sign(fits["balanced"].components_, whitened * saturation)
    assert_equal_up_to_sign(
        fits["unit"].components_, whitened / np.linalg.norm(whitened, axis=1)[:, None]
    )
    assert_equal_up_to_sign(fits["orthonormal"].components_, np.linalg.qr(whitened.T)[0].T)


def test_standardize_divides_by_within_class_std(data):
    X, y = data
    std = np.sqrt(np.diag(primitives.compute_within_scatter(X, y)))
    model = LMTS(3, **FIXED, n_within=4, outliers=None)
    scaled = model.fit_transform(X / std, y)
    assert_same_geometry(model.set_params(standardize=True).fit_transform(X, y), scaled)


@pytest.mark.parametrize("pca", [5, 0.8])
def test_pca_parameter_equals_preliminary_pca(pca, data):
    X, y = data
    scores = decomposition.PCA(pca, svd_solver="full").fit_transform(X)
    expected = MFA(2, **FIXED).fit_transform(scores, y)
    assert_same_geometry(MFA(2, **FIXED, pca=pca).fit_transform(X, y), expected)


def test_fisherfaces_is_lda_after_pca_to_n_minus_c():
    X, y = make_blobs(20, 30)
    axes = primitives.compute_top_eigenpairs(
        X, primitives.sum_outer_products(X - X.mean(axis=0)), 16
    )[1]
    components = (
        primitives.solve_generalized(X @ axes.T, *ref.compute_lda_scatters(X @ axes.T, y), 0, 3)[1]
        @ axes
    )
    fitted = LDA(pca="fisher", ridge=0, scaling="whiten").fit(X, y)
    assert_equal_up_to_sign(fitted.components_, components, 1e-6)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LFDA(affinity="uniform"), LDA()),
        (GraphEmbedding(), LDA()),
        (LDE(weights="uniform"), MFA()),
        (LMTS(outliers=None, weights=np.ones_like), LMTS(outliers=None)),
        (LMTS(outliers="weight", outlier_level=1), LMTS(outliers=None)),
        (LMTS(outliers=None, n_within=99, n_between=99), MFA(n_within=99, n_between=99)),
    ],
)
def test_method_reduces_to_special_case(first, second, data):
    a, b = (clone(m).set_params(n_components=3, **FIXED, scaling="unit") for m in (first, second))
    assert_equal_up_to_sign(a.fit(*data).components_, b.fit(*data).components_)


def test_graph_embedding_with_knn_graphs_equals_lmts(data):
    def build_adjacency(edges):
        return sparse.coo_array((np.ones(len(edges)), np.transpose(edges)), (len(data[1]),) * 2)

    model = GraphEmbedding(
        3,
        between=lambda X, y: build_adjacency(primitives.find_between_edges(X, y, 8)),
        within=build_adjacency(primitives.find_within_edges(*data, 4)).toarray(),
        **FIXED,
    )
    expected = LMTS(3, **FIXED, n_within=4, outliers=None).fit(*data)
    assert_equal_up_to_sign(model.fit(*data).components_, expected.components_)
    with pytest.raises(InvalidParameterError, match=r"within graph has shape \(2, 2\)"):
        model.set_params(within=np.eye(2)).fit(*data)
    with pytest.raises(InvalidParameterError, match="could not convert"):
        model.set_params(within=np.full((2, 2), "a")).fit(*data)


def test_precomputed_linear_kernel_equals_linear_method(method, data):
    X, y = data
    X_test = X[::-1] * 0.3 + X * 0.5
    options = FIXED if "ridge" in method().get_params() else {"standardize": False}
    kernel = method(2, kernel="precomputed", **options).fit(X @ X.T, y)
    linear = method(2, **options).fit(X, y)
    assert_same_geometry(kernel.transform(X_test @ X.T), linear.transform(X_test), 1e-6)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("rbf", lambda a, b: pairwise.rbf_kernel(a, b, gamma=0.05)),
        ("poly", lambda a, b: pairwise.polynomial_kernel(a, b, degree=2, gamma=0.05)),
        ("cosine", pairwise.cosine_similarity),
    ],
)
def test_kernel_pca_matches_sklearn(name, function, data):
    X, X_test = data[0], data[0][:9] * 0.7
    expected = decomposition.KernelPCA(3, kernel="precomputed").fit(function(X, X))
    actual = PCA(3, kernel=name, gamma=0.05).fit(X)
    assert_equal_up_to_sign(
        actual.transform(X_test).T, expected.transform(function(X_test, X)).T, 1e-6
    )


@pytest.mark.parametrize("n_landmarks", [None, 60])
def test_rbf_kernel_separates_rings_at_large_scale(n_landmarks):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    angle = rng.uniform(0, 7, 400)
    X = 1e4 * (1 + y + 0.1 * rng.normal(size=400))[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    z = LDA(kernel="rbf", n_landmarks=n_landmarks).fit(X[:200], y[:200]).transform(X[200:])[:, 0]
    assert abs(np.corrcoef(z, y[200:])[0, 1]) > 0.9
