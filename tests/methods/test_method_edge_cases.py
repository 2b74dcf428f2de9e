"""Edge cases that break other libraries, for every method at its defaults."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import assert_same_geometry, make_blobs, make_train_test, predict_nearest

from subspan import LDA, LMTS, NDP, PCA
from subspan.exceptions import InvalidDataError


@pytest.fixture
def pixels(shape):
    """Return wide or tall data with few gray levels, so that many distances tie."""
    X, y, X_test, y_test = make_train_test(*shape)
    return np.round(X + 10) * 12, y, np.round(X_test + 10) * 12, y_test


def test_method_is_invariant_to_sample_order_and_label_names(method, pixels):
    X, y, X_test, _ = pixels
    X, y = np.vstack([X, X[:6]]), np.append(y, y[:6])
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = method().fit(X[order], np.array(list("zaqb"))[y[order]])
    assert_same_geometry(shuffled.transform(X_test), method().fit(X, y).transform(X_test), 1e-6)


def test_uint8_input_matches_float64(method, pixels):
    X, y, X_test, _ = pixels
    actual = method().fit(X.astype(np.uint8), y).transform(X_test.astype(np.uint8))
    np.testing.assert_allclose(actual, method().fit(X, y).transform(X_test), atol=1e-8)


def test_float32_input_with_large_offset_matches_float64(method, pixels):
    X, y, X_test, _ = pixels
    actual = method().fit(np.float32(X + 1e6), y).transform(np.float32(X_test + 1e6))
    assert actual.dtype == np.float32
    assert_same_geometry(actual, method().fit(X, y).transform(X_test), 1e-5)


def test_method_ignores_constant_features(method, pixels):
    X, y, X_test, _ = pixels
    padded, padded_probes = (np.pad(a, [(0, 0), (3, 90)], constant_values=0.1) for a in (X, X_test))
    actual = method().fit(padded, y).transform(padded_probes)
    assert_same_geometry(actual, method().fit(X, y).transform(X_test), 1e-6)


def test_method_is_accurate_with_duplicate_samples(method, pixels):
    X, y, X_test, y_test = pixels
    model = method().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert np.mean(predict_nearest(model, X, y, X_test) == y_test) > 0.9


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_error_reports_position(method, pixels, value, word):
    X, y, X_test, _ = pixels
    model = method().fit(X, y)
    X[7, 3] = X_test[7, 3] = value
    for call in (lambda: model.transform(X_test), lambda: method().fit(X, y)):
        with pytest.raises(ValueError, match=f"{word} at row 7, column 3"):
            call()


def test_method_accepts_classes_of_one_or_two_samples(method, pixels):
    X, y, X_test, y_test = pixels
    X, y = np.vstack([X, X[:3, ::-1]]), np.append(y, [8, 9, 9])
    assert np.mean(predict_nearest(method().fit(X, y), X, y, X_test) == y_test) > 0.85


@pytest.mark.parametrize("c", [2, 4])
def test_method_accepts_zero_within_class_variance(method, shape, c):
    y = np.arange(shape[0]) % c
    X = np.random.default_rng(0).normal(size=(c, shape[1]))[y]
    np.testing.assert_array_equal(predict_nearest(method().fit(X, y), X, y, X + 1e-3), y)


def test_peak_memory_is_linear_in_wide_data(method):
    X, y = make_blobs(30, 60_000)
    method().fit(X[:, :50], y)
    tracemalloc.start()
    method().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * X.nbytes


def test_predictions_are_invariant_to_global_scale(method, pixels):
    X, y, X_test, y_test = pixels
    X_test = X_test + np.random.default_rng(0).random(
        X_test.shape
    )  # so that no prediction is a tie
    predictions = [
        predict_nearest(method().fit(X * s, y), X * s, y, X_test * s) for s in (1, 1e-9, 1e9)
    ]
    assert np.mean(predictions[0] == y_test) > 0.9
    np.testing.assert_array_equal(predictions[1:], predictions[:2])


def test_transform_of_single_sample_matches_batch(method, pixels):
    model = method().fit(*pixels[:2])
    np.testing.assert_allclose(model.transform(pixels[2][:1]), model.transform(pixels[2])[:1])


def test_n_components_error_reports_limit(method, shape):
    X, y = make_blobs(shape[0], 3)
    with pytest.raises(ValueError, match="n_components=5 is more than the limit of 3"):
        method(5).fit(X @ np.random.default_rng(0).normal(size=(3, shape[1])), y)


def test_components_are_deterministic_with_canonical_signs(method, pixels):
    first, second = (method().fit(*pixels[:2]).components_ for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert (first.max(axis=1) >= -first.min(axis=1)).all()


@pytest.mark.parametrize("names", [["ann", "007", "b", "é"], [10**17 + i for i in (1, 2, 3, 4)]])
def test_fitted_labels_preserve_input_values(names):
    X, y = make_blobs()
    model = LMTS().fit(X, [names[i] for i in y])
    assert model.classes_.tolist() == sorted(names)
    assert set(model.likelier_labels_.tolist()) == set(names)


@given(st.integers(0, 999), st.integers(12, 30), st.integers(4, 40))
def test_distances_are_invariant_to_rotation_and_translation(seed, n, d):
    X, y = make_blobs(n, d, c=3, seed=seed)
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(d, d)))[0]
    for model in (cls(standardize=False) for cls in (PCA, LDA, NDP, LMTS)):
        transformed = model.fit_transform(X @ rotation + 50, y)
        assert_same_geometry(transformed, model.fit_transform(X, y), 1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("method_class", [LMTS, NDP])
def test_overflowing_class_sums_raise_input_error(method_class):
    rng, y = np.random.default_rng(0), np.arange(40) % 3
    X = rng.normal(size=(3, 5))[y] + rng.normal(size=(40, 5))
    with pytest.raises(InvalidDataError, match="overflow"):
        method_class().fit(X * 1.2e153, y)
