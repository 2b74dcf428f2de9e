"""The stratified subsample on which graph methods fit large data."""

import numpy as np
import pytest
from samples import get_exported_methods, make_blobs, make_span, make_train_test, predict_nearest

from subspan import LMTS, MFA
from subspan.core.forms import within_classes
from subspan.core.span import subsample


@pytest.mark.parametrize("method", [m for m in get_exported_methods() if hasattr(m, "neighbors")])
def test_subsample_fit_is_nearly_as_accurate_as_exact_fit(method, monkeypatch):
    monkeypatch.setattr(subsample, "MIN_SAMPLES", 300)
    X, y, X_test, y_test = make_train_test(1200, 8, separation=0.8)
    scores = [
        np.mean(predict_nearest(method(neighbors=search).fit(X, y), X, y, X_test) == y_test)
        for search in ("exact", "approximate")
    ]
    assert scores[1] > scores[0] - 0.03


@pytest.mark.parametrize("grouped", [False, True])
def test_subsample_is_permutation_invariant_and_includes_every_class(grouped, monkeypatch):
    monkeypatch.setattr(subsample, "MIN_SAMPLES", 200)
    X, y = make_blobs(2000, 5)
    y[:3], y[3:33], permutation = 4, 5, np.random.default_rng(0).permutation(2000)
    groups = 6 * (np.arange(2000) // 8) + y if grouped else None
    first, second = (
        subsample.subsample_for_graphs(
            make_span(X[i], y[i], "approximate").replace_groups(groups[i] if grouped else None)
        )
        for i in (np.arange(2000), permutation)
    )
    included = first.training_set.included_mask
    assert (included[permutation] == second.training_set.included_mask).all()
    assert first.counts[4] == 3
    assert first.counts[5] >= 20
    assert 200 <= included.sum() < 240
    full_scatter = make_span(X, y).compute_scatter(within_classes(y))
    np.testing.assert_allclose(
        first.compute_scatter(within_classes(first.labels)), full_scatter * included.mean()
    )


def test_subsample_does_not_confound_large_groups_with_classes():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(212), [1000] * 12 + [10] * 200)
    y, offsets = groups % 4, rng.normal(size=(212, 5)) @ rng.normal(size=(5, 30))
    X = 0.5 * rng.normal(size=(4, 30))[y] + 0.7 * (offsets[groups] + rng.normal(size=(14_000, 30)))
    model = MFA().fit(X[:12_000], y[:12_000], groups[:12_000])
    assert np.mean(predict_nearest(model, X[:12_000], y[:12_000], X[12_000:]) == y[12_000:]) > 0.7


def test_subsample_fit_flags_outliers_among_all_samples(monkeypatch):
    monkeypatch.setattr(subsample, "MIN_SAMPLES", 200)
    model = LMTS(outliers="weight", neighbors="approximate").fit(*make_blobs(1000, 5))
    assert len(model.outliers_) == 1000
    assert (model.outliers_ == (model.sample_weights_ > model.outlier_threshold_)).all()
