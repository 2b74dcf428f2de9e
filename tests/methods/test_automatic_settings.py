"""The automatic ridge, feature weights and outliers, and the classifier's probabilities."""

import numpy as np
import pytest
from reference import primitives
from samples import (
    DATA,
    assert_same_geometry,
    make_blobs,
    make_span,
    make_train_test,
    needs_data,
    predict_nearest,
)
from scipy import stats
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from subspan import LDA, LMTS, NDP, SubspaceClassifier
from subspan.data import Options, read_dataset
from subspan.model_selection.leave_group_out import LeaveGroupOutModel
from subspan.outliers import label_filter


@pytest.mark.parametrize("excluded", [[], [0, 5]])
@pytest.mark.parametrize("n_groups", [None, 14])
def test_leave_group_out_distances_equal_refit_without_group(shape, excluded, n_groups):
    X, y = make_blobs(*shape)
    groups = (
        np.random.default_rng(0).integers(0, n_groups, len(y)) if n_groups else np.arange(len(y))
    )
    inlier_mask = ~np.isin(np.arange(len(y)), excluded)
    model = LeaveGroupOutModel(make_span(X, y).replace_groups(groups), inlier_mask)
    samples = model.take_samples(np.arange(len(y)))
    samples, statistics = model.whiten_samples(samples, 0.2, as_references=True)
    to_centroids, to_nearest = statistics.compute_distances(samples)
    delta = primitives.compute_delta(
        X, primitives.compute_within_scatter(X[inlier_mask], y[inlier_mask]), 0.2
    )
    for i in range(8):
        training_mask = inlier_mask & (groups != groups[i])
        inverse = np.linalg.inv(
            primitives.compute_within_scatter(X[training_mask], y[training_mask])
            + delta * np.eye(shape[1])
        )
        for label in range(4):
            offsets = X[i] - X[training_mask & (y == label)]
            mean_offset = offsets.mean(axis=0)
            assert to_centroids[i, label] == pytest.approx(
                mean_offset @ inverse @ mean_offset / (1 + 1 / len(offsets)), rel=1e-4
            )
            assert to_nearest[i, label] == pytest.approx(
                min(v @ inverse @ v for v in offsets), 1e-4
            )


def test_feature_weights_match_reference(shape):
    X, y = make_blobs(*shape)
    X = X * np.geomspace(0.05, 20, shape[1])
    np.testing.assert_allclose(
        LDA().fit(X, y).feature_weights_, primitives.compute_feature_weights(X, y)
    )


def test_auto_ridge_decreases_with_nuisance_variance():
    X, y = make_blobs(120, 30, separation=0.3)
    nuisance = np.random.default_rng(1).normal(size=(120, 5)) @ X[:5] * 100
    assert LDA().fit(X + nuisance, y).ridge_ < 0.01 < 0.2 < LDA().fit(X, y).ridge_


@pytest.mark.parametrize("cls", [LMTS, LDA])
def test_explicit_ridge_reproduces_auto_ridge(cls):
    X, y = load_wine(return_X_y=True)
    auto = cls().fit(X, y)
    np.testing.assert_allclose(cls(ridge=auto.ridge_).fit_transform(X, y), auto.transform(X))
    assert not cls(ridge=0).fit(X, y).standardize_
    assert not cls(ridge="paper").fit(X, y).standardize_


def test_lmts_locality_is_low_for_blobs_and_high_for_moons():
    X, y, X_test, y_test = make_train_test(1500, 100, c=6, separation=0.35)
    lmts, lda = LMTS().fit(X, y), LDA().fit(X, y)
    lmts_accuracy, lda_accuracy = (
        np.mean(predict_nearest(m, X, y, X_test) == y_test) for m in (lmts, lda)
    )
    assert (lmts.locality_ < 0.1, lmts_accuracy > lda_accuracy - 0.02) == (True, True)
    X, y = make_moons(300, noise=0.1, random_state=0)
    assert LMTS().fit(X, y).locality_ >= 0.5


@pytest.mark.parametrize(
    "options", [{"n_within": 4}, {"ridge": "paper"}, {"scaling": "unit"}, {"outliers": "weight"}]
)
def test_lmts_published_settings_disable_lda_interpolation(options):
    assert LMTS(**options).fit(*make_blobs(400, 30, separation=0.4)).locality_ == 1


@pytest.mark.parametrize("ridge", ["auto", 0.1])
def test_standardize_handles_very_different_feature_scales(shape, ridge):
    X, y, X_test, y_test = make_train_test(*shape)
    units = np.geomspace(1e-5, 1e5, shape[1])
    model = LMTS(ridge=ridge).fit(X * units, y)
    assert model.standardize_
    assert np.mean(predict_nearest(model, X * units, y, X_test * units) == y_test) > 0.95


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_standardize_does_not_amplify_null_pca_component(dtype):
    X, y, X_test, y_test = make_train_test(40, 70)
    pca = PCA().fit(X.astype(dtype))
    X, X_test = pca.transform(X.astype(dtype)), pca.transform(X_test.astype(dtype))
    assert np.mean(predict_nearest(LMTS().fit(X, y), X, y, X_test) == y_test) > 0.95


@pytest.mark.parametrize(("n", "d", "c"), [(300, 400, 10), (600, 20, 10), (400, 20, 2)])
def test_label_filter_excludes_mislabeled_samples(n, d, c):
    X, y = make_blobs(n, d, c, separation=1.2)
    rng = np.random.default_rng(0)
    mislabeled = rng.random(n) < 0.2
    noisy = np.where(mislabeled, (y + rng.integers(1, c, n)) % c, y)
    model = LMTS().fit(X, noisy)
    assert model.outliers_[mislabeled].mean() > 0.8
    assert model.outliers_[~mislabeled].mean() < 0.02
    assert np.mean(model.likelier_labels_ == y) > 0.95
    np.testing.assert_array_equal(model.outlier_scores_ > 0.5, model.outliers_)
    inlier_mask = ~model.outliers_
    assert_same_geometry(
        model.transform(X), LMTS(outliers=None).fit(X[inlier_mask], noisy[inlier_mask]).transform(X)
    )
    order = rng.permutation(n)
    np.testing.assert_array_equal(
        LMTS().fit(X[order], -noisy[order]).outliers_, ~inlier_mask[order]
    )


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_lmts_accuracy_is_unaffected_by_duplicate_samples(jitter):
    X, y = load_digits(return_X_y=True)
    X_doubled = np.repeat(X[:60], 2, axis=0) + jitter * np.random.default_rng(0).normal(
        size=(120, 64)
    )
    models = LMTS().fit(X[:60], y[:60]), LMTS().fit(X_doubled, np.repeat(y[:60], 2))
    accuracy, doubled_accuracy = (
        np.mean(predict_nearest(m, X[:60], y[:60], X[60:]) == y[60:]) for m in models
    )
    assert doubled_accuracy > accuracy - 0.03


@pytest.mark.parametrize(("value", "pca"), [(1e3, 0.95), (1e9, None), (1e20, None)])
def test_gross_outliers_include_sample_of_fill_values(value, pca):
    X, y = load_digits(return_X_y=True)
    X[0] = value
    model = LMTS(pca=pca).fit(X[:200], y[:200])
    assert model.outliers_[0]
    assert np.mean(predict_nearest(model, X[1:200], y[1:200], X[200:]) == y[200:]) > 0.8


@pytest.mark.parametrize("value", [-999, 1e20])
@pytest.mark.parametrize("indices", [[0], [0, 3, 4, 8]])
def test_gross_outliers_are_not_masked_by_inflated_feature_variance(indices, value):
    X, y = np.random.default_rng(0).normal(size=(90, 10)), np.arange(90) % 3
    X[:, 0] += 6 * y
    X[indices, 0] = value
    assert np.flatnonzero(LMTS().fit(X, y).outliers_).tolist() == indices


def test_gross_outliers_include_distant_samples(shape):
    X, y = make_blobs(*shape)
    X[:2] = np.random.default_rng(0).uniform(-60, 60, (2, shape[1]))
    assert np.flatnonzero(LMTS().fit(X, y).outliers_).tolist() == [0, 1]


@pytest.mark.parametrize(("separation", "c"), [(0, 2), (0.15, 2), (0.3, 5), (3, 5), (1, 100)])
def test_label_filter_keeps_clean_data_at_any_separation(separation, c):
    assert LMTS().fit(*make_blobs(300, 30, c, separation)).outliers_.sum() <= 1


@pytest.mark.parametrize("density", [1, 0.002])
def test_label_filter_keeps_random_labels_in_high_dimensions(density):
    rng = np.random.default_rng(0)
    X = rng.random((500, 15_000)) * (rng.random((500, 15_000)) < density)
    assert not LMTS().fit(X, np.arange(500) % 4).outliers_.any()


def test_label_filter_needs_more_evidence_at_high_leverage(monkeypatch):
    X, y = make_blobs(40, 100, c=2, separation=0.6, seed=17)
    y[:2] = 1 - y[:2]
    assert not LMTS().fit(X, y).outliers_.any()
    monkeypatch.setattr(label_filter, "LEVERAGE_COST", 0)
    assert LMTS().fit(X, y).outliers_.any()


def test_outlier_removal_keeps_small_distant_cluster():
    X, y = make_blobs(400, 5, c=2)
    X[:20:2, 0] += 20
    model = SubspaceClassifier().fit(X[2:], y[2:])
    assert not model.method_.outliers_.any()
    assert model.predict(X[:1]) == 0


@pytest.mark.parametrize("d", [2, 4, 8])
def test_label_filter_keeps_clean_ordinal_data(d):
    rng, y = np.random.default_rng(d), np.arange(500) % 2
    X = np.round(2.5 + y[:, None] + rng.normal(size=(500, d))).clip(1, 5)
    assert not LMTS().fit(X, y).outliers_.any()


@needs_data
def test_label_filter_keeps_clean_spectra_and_curves():
    oils = read_dataset(DATA / "mayonnaise.csv", Options(label="oil", groups="jar"))
    assert LMTS().fit(oils.X, oils.y).outliers_.sum() <= 1
    with np.load(DATA / "suite" / "curves-freezer.npz") as curves:
        assert LMTS().fit(curves["X"][::4], curves["y"][::4]).outliers_.sum() <= 2


def test_classifier_excludes_pipeline_outliers_from_gallery():
    X, y, X_test, y_test = make_train_test(400, 20, c=5)
    y[:80] = (y[:80] + 1 + np.arange(80) % 4) % 5
    direct, pipelined = (SubspaceClassifier(m).fit(X, y) for m in (LMTS(), make_pipeline(LMTS())))
    np.testing.assert_allclose(pipelined.predict_proba(X_test), direct.predict_proba(X_test))
    assert pipelined.score(X_test, y_test) > 0.97


def test_label_filter_keeps_rare_classes_and_outlying_clusters():
    X, y = make_blobs(600, 10, c=3, separation=3)
    y[[0, 3, 6, 9, 12]] = 3  # a rare class inside class 0
    X[1:40:3] = X[2:41:3] + 5 * np.eye(10)[0]  # some of class 1, beside class 2
    assert not LMTS().fit(X, y).outliers_[[0, 3, 6, 9, 12, *range(1, 40, 3)]].any()


@pytest.mark.parametrize("rule", ["nearest", "centre"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_classifier_probabilities_are_calibrated(rule, metric):
    X, y, X_test, y_test = make_train_test(400, 500, separation=0.13)
    model = SubspaceClassifier(rule=rule, metric=metric).fit(X, y)
    probabilities, predicted = model.predict_proba(X_test), model.predict(X_test)
    np.testing.assert_array_equal(predicted, probabilities.argmax(axis=1))
    assert 0.5 < np.mean(predicted == y_test) < 0.95
    assert probabilities.max(axis=1).mean() == pytest.approx(np.mean(predicted == y_test), abs=0.08)


def test_classifier_centroids_equal_ndp_common_vectors():
    X, y, X_test, _ = make_train_test(20, 50)
    model = SubspaceClassifier(NDP(), rule="centre").fit(X, y)
    offsets = model.method_.transform(X_test)[:, None] - model.method_.common_vectors_
    expected = -np.log(np.linalg.norm(offsets, axis=2))
    np.testing.assert_allclose(model.decision_function(X_test), expected)


def test_classifier_is_order_invariant_and_uncertain_on_novel_samples():
    X, y = load_digits(return_X_y=True)
    first = SubspaceClassifier().fit(X[:300], y[:300])
    second = SubspaceClassifier().fit(X[299::-1], y[299::-1])
    assert first.sharpness_ == pytest.approx(second.sharpness_, rel=1e-4)
    assert first.score(X[300:600], y[300:600]) > 0.85
    X_novel = stats.uniform(0, 16).rvs((50, 64), random_state=0)
    assert np.median(first.predict_proba(X_novel).max(axis=1)) < 0.6
