"""Exact and approximate neighbor search, and the automatic choice between them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_blobs, make_span, make_train_test, predict_nearest
from scipy.spatial.distance import cdist

from subspan import LMTS, NMMC
from subspan.core.neighbors import approximate
from subspan.core.neighbors.lists import select_k_smallest


@given(st.integers(1, 900), st.integers(0, 12))
def test_select_k_smallest_matches_full_sort(width, k):
    matrix = np.random.default_rng(width).integers(0, 200, (5, width)).astype(float)
    columns, values = select_k_smallest(matrix, k)
    np.testing.assert_array_equal(values, np.sort(matrix)[:, :k])
    np.testing.assert_array_equal(values, np.take_along_axis(matrix, columns, axis=1))


@given(st.integers(6, 60), st.integers(2, 70), st.integers(2, 5), st.booleans())
def test_exact_search_matches_brute_force(n, d, c, furthest):
    X, y = make_blobs(n, d, c)
    distances, same_class = cdist(X, X, "sqeuclidean"), y[:, None] == y
    pair = make_span(X, y, "exact").neighbors(3, 5, furthest=furthest)
    for neighbors, eligible, k in zip(
        pair, (same_class & ~np.eye(n, dtype=bool), ~same_class), (3, 5), strict=True
    ):
        for i in range(n):
            expected = sorted(distances[i, eligible[i]], reverse=furthest)[:k]
            np.testing.assert_allclose(neighbors.distances[i, neighbors.found[i]], expected)
            np.testing.assert_allclose(
                distances[i, neighbors.rows[i, neighbors.found[i]]], expected
            )


@pytest.mark.parametrize(("c", "separation"), [(2, 0.5), (5, 20), (1000, 1)])
def test_approximate_search_respects_classes_and_has_high_recall(c, separation, monkeypatch):
    monkeypatch.setattr(approximate, "SAMPLES_PER_CELL", 64)
    monkeypatch.setattr(approximate, "MAX_BRUTE_FORCE_SAMPLES", 500)
    X, y = make_blobs(3000, 6, c, separation)
    exact, approximated = (
        make_span(X, y, search).neighbors(4, 8) for search in ("exact", "approximate")
    )
    assert (y[approximated[0].rows] == y[:, None]).all()
    assert (y[approximated[1].rows] != y[:, None]).all()
    for expected, neighbors in zip(exact, approximated, strict=True):
        assert (neighbors.rows != np.arange(3000)[:, None]).all()
        assert np.mean((neighbors.rows[:, :, None] == expected.rows[:, None]).any(axis=2)) > 0.85


def test_auto_search_is_approximate_above_sample_limit():
    X, y, X_test, y_test = make_train_test(10_004, 5, separation=3)
    for model in (LMTS(), NMMC()):
        assert model.fit(X, y).neighbors_ == "approximate"
        assert (
            np.mean(predict_nearest(model, X[:500], y[:500], X_test[:500]) == y_test[:500]) > 0.85
        )
    assert LMTS().fit(X[:99], y[:99]).neighbors_ == "exact"


@pytest.mark.parametrize(
    ("n", "requested", "expected"),
    [(2000, "auto", "exact"), (2001, "auto", "approximate"), (2001, "exact", "exact")],
)
def test_auto_search_has_lower_sample_limit_with_kernel(n, requested, expected):
    model = LMTS(kernel="rbf", n_landmarks=30, neighbors=requested).fit(*make_blobs(n, 5))
    assert model.neighbors_ == expected
