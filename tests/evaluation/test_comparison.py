"""Projections in a comparison, and the absence of data leakage."""

import joblib
import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import assert_same_geometry, make_blobs
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline

from subspan import LDA, LMTS, NDP, NMMP, PCA, compare
from subspan.classification.gallery import Gallery
from subspan.evaluation import plots, random_splits
from subspan.exceptions import InputError
from subspan.methods.base import Subspace

X, Y = make_blobs(48, 120, separation=0.25)
SPLITS = random_splits(Y, 6, 3)


def score_with_pipeline(method, classifier):
    model = make_pipeline(method or "passthrough", classifier)
    return [clone(model).fit(X[s.train], Y[s.train]).score(X[s.probe], Y[s.probe]) for s in SPLITS]


@pytest.mark.parametrize(
    ("options", "classifier"),
    [
        ({}, KNeighborsClassifier(1)),
        ({"metric": "cosine"}, KNeighborsClassifier(1, metric="cosine")),
        ({"rule": "centre"}, NearestCentroid()),
    ],
)
def test_compare_matches_scikit_learn_pipeline(options, classifier):
    methods = [
        None,
        PCA(5),
        NDP(),
        LDA(),
        LMTS(standardize=False),
        LMTS(ridge="paper"),
        LinearDiscriminantAnalysis(),
    ]
    results = compare(X, Y, methods, splits=SPLITS, **options).results
    for method, result in zip(methods, results, strict=True):
        np.testing.assert_allclose(result.accuracies, score_with_pipeline(method, classifier))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_dimension_sweep_matches_refit_at_each_dimension(metric):
    comparison = compare(
        X, Y, {"a": LMTS(), "b": NMMP()}, splits=SPLITS, dimensions=[1, 2, 7], metric=metric
    )
    for size, accuracy in list(zip(*comparison["a"].by_dimension, strict=True))[1:]:
        assert accuracy == pytest.approx(
            np.mean(score_with_pipeline(LMTS(size), KNeighborsClassifier(1, metric=metric)))
        )
    assert not len(comparison["b"].by_dimension[0])


@pytest.mark.parametrize("rule", ["nearest", "centre"])
def test_compare_is_invariant_to_sparse_input_and_backend(rule):
    expected = compare(X, Y, ["raw", "lda"], splits=SPLITS, rule=rule, n_jobs=1)
    with joblib.parallel_config(backend="loky" if rule == "centre" else "threading"):
        actual = compare(
            sparse.csr_matrix(X), Y, ["raw", "lda"], splits=SPLITS, rule=rule, n_jobs=2
        )
    assert [r.accuracy for r in actual.results] == [r.accuracy for r in expected.results]


def test_compare_does_not_fit_on_probes():
    fit_inputs = []

    class Spy(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            fit_inputs.append(X)
            return self

        def transform(self, X):
            return X

    compare(X, Y, [Spy()], splits=SPLITS, n_jobs=1)
    np.testing.assert_array_equal(fit_inputs, [X[split.train] for split in SPLITS])


def test_shared_gram_does_not_leak_probes(monkeypatch):
    """A probe's distances do not depend on the other probes or their labels."""
    split, widths, distances = SPLITS[0], [], []
    fit, compute_distances = Subspace.fit, Gallery.compute_distances
    monkeypatch.setattr(Subspace, "fit", lambda m, X, y: widths.append(X.shape[1]) or fit(m, X, y))
    monkeypatch.setattr(
        Gallery,
        "compute_distances",
        lambda *a: distances.append(compute_distances(*a)) or compute_distances(*a),
    )
    X_modified, y_modified = X.copy(), Y.copy()
    X_modified[split.probe[1:]] = 5 + 20 * np.random.default_rng(1).random((23, 120))
    y_modified[split.probe[1:]] = Y[split.probe[:0:-1]]
    methods = ["raw", PCA(5), NDP(), LDA(standardize=False), LMTS(standardize=False)]
    for samples, labels in ((X, Y), (X_modified, y_modified)):
        compare(samples, labels, methods, splits=[split], n_jobs=1)
    assert widths == [47] * 8  # the shared coordinates, and not the 120 features
    first_probe = np.array([matrix[0] for matrix in distances])
    np.testing.assert_allclose(first_probe[5:], first_probe[:5], rtol=1e-7)


def test_shared_gram_methods_are_rotation_invariant(method):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(120, 120)))[0]
    for options in ({}, {"standardize": False}, {"ridge": 0.1}, {"ridge": "paper"}):
        if set(options) <= set(method().get_params()):
            model = method(**options)
            if gram_model := model.for_shared_gram(independent=True):
                rotated = gram_model.fit_transform(X @ rotation + 9, Y)
                assert_same_geometry(rotated, model.fit_transform(X, Y), 1e-6)


def test_compare_warns_on_duplicates_and_rejects_leaking_groups():
    with pytest.warns(UserWarning, match="Duplicate samples lie on both sides"):
        compare(np.tile(X, (2, 1)), np.tile(Y, 2), ["raw"], groups="none")
    assert not compare(np.tile(X, (2, 1)), np.tile(Y, 2), ["raw"], groups=np.arange(96) % 48).notes
    with pytest.raises(InputError, match="both sides"):
        compare(X, Y, ["raw"], splits=SPLITS, groups=Y)


def test_open_set_rate_and_paired_difference_favor_better_method():
    X, y = make_blobs(200, 30, c=10)
    comparison = compare(
        X, y, ["raw", "pca:n_components=1"], splits=random_splits(y, 5, strangers=3)
    )
    assert comparison["raw"].open_set_rate > 0.9 > comparison.results[1].open_set_rate
    difference, (low, high) = comparison.difference("raw", "pca:n_components=1")
    assert 0 < low < difference < high


def test_plots_use_input_axes_and_escape_titles():
    comparison = compare(X, Y, {"_$x_1$": "lda", r"$\bad{$": "pca"}, splits=SPLITS, dimensions=True)
    for plot in (plots.plot_cmc, plots.plot_roc, plots.plot_dimensions):
        ax = Figure().subplots()
        assert plot(comparison, ax=ax) is ax
        assert ax.get_legend().get_texts()[0].get_text() == r"_\$x_1\$"
        ax.figure.draw_without_rendering()
