"""Invariance to label names, sample order and feature scales, also where most distances tie."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_train_test
from sklearn.datasets import load_wine

from subspan import LDA, LMTS, SubspaceClassifier, compare
from subspan.classification.gallery import Gallery


def make_binary_data(n=1200):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, n)
    return ((rng.random((n, 3)) < 0.85) == y[:, None]).astype(float), y


def make_ordinal_data(n=1200):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, n)
    return np.round(1.5 + 1.5 * y[:, None] + rng.normal(size=(n, 4))).clip(1, 5), y


def split_alternately(X, y):
    return X[::2], y[::2], X[1::2], y[1::2]


DATASETS = {
    "binary": split_alternately(*make_binary_data()),
    "ordinal": split_alternately(*make_ordinal_data()),
    "wine": split_alternately(*load_wine(return_X_y=True)),
    "wide": make_train_test(60, 200, separation=0.4),
}


def fit_and_predict(X, y, X_test):
    model = LMTS().fit(X, y)
    gallery = Gallery(model.transform(X), y)
    return gallery.classes[gallery.compute_distances(model.transform(X_test)).argmin(axis=1)]


@given(st.sampled_from(list(DATASETS)), st.integers(0, 99))
def test_predictions_are_invariant_to_label_names_and_sample_order(name, seed):
    (X, y, X_test, _), rng = DATASETS[name], np.random.default_rng(seed)
    names, order = rng.permutation(list("wxyz")), rng.permutation(len(y))
    np.testing.assert_array_equal(
        fit_and_predict(X[order], names[y[order]], X_test), names[fit_and_predict(X, y, X_test)]
    )


@given(st.sampled_from(list(DATASETS)), st.integers(0, 2), st.floats(-20, 20))
def test_accuracy_is_robust_to_rescaling_one_feature(name, column, exponent):
    X, y, X_test, y_test = DATASETS[name]
    units = np.where(np.arange(X.shape[1]) == column, 10**exponent, 1)
    before, after = (np.mean(fit_and_predict(X * u, y, X_test * u) == y_test) for u in (1, units))
    assert after == pytest.approx(before, abs=0.035)


@pytest.mark.parametrize("cls", [LMTS, LDA])
def test_constant_feature_detection_ignores_scale_of_other_features(cls):
    X, y = load_wine(return_X_y=True)
    timestamps = 1.7e18 + 1e16 * np.random.default_rng(0).random((len(y), 1))
    for table in (np.hstack([timestamps, X]), np.hstack([1e-9 * X, 1e-13 * timestamps])):
        assert SubspaceClassifier(cls()).fit(table[::2], y[::2]).score(table[1::2], y[1::2]) > 0.93


def test_classifier_votes_among_tied_neighbors():
    X, y, X_test, y_test = DATASETS["binary"]
    model = SubspaceClassifier().fit(X, y)
    assert model.score(X_test, y_test) > 0.92
    is_duplicate = (X_test[0] == X).all(axis=1)
    assert model.predict_proba(X_test[:1])[0, 1] == pytest.approx(y[is_duplicate].mean(), abs=0.02)
    for result in compare_with_duplicates(*make_binary_data()).results:
        assert result.accuracy > 0.92
        assert all(result.by_dimension[1] > 0.8)


def compare_with_duplicates(X, y):
    with pytest.warns(UserWarning, match="Duplicate samples"):
        return compare(X, y, ["raw", "lda", "lmts"], repeats=2, dimensions=True)


@pytest.mark.parametrize("names", [[0, 1], [1, 0]])
def test_gallery_breaks_ties_by_nearest_centroid(names):
    gallery = Gallery(np.array([[0.0], [0.0], [1.0], [5.0]]), np.array(names * 2))
    assert gallery.classes[gallery.compute_distances(np.zeros((1, 1))).argmin()] == names[0]
