"""Intervals for two classes, thresholds for a sensitivity, and the detection of a batch shift."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.laboratory import compute_auc_variance
from scipy import stats

import subspan
from subspan.classification.threshold import find_class_indices, select_threshold
from subspan.evaluation import Split
from subspan.evaluation.batch_shift import BatchShift
from subspan.evaluation.binary import HeldOutSamples
from subspan.exceptions import InvalidParameterError
from subspan.model_selection.class_means import ClassMeanRange


def make_cohort(n=80, seed=0):
    y = np.array(["cancer", "healthy"] * (n // 2))
    return np.random.default_rng(seed).normal(size=(n, 4)) + (y == "cancer")[:, None], y


@given(st.integers(0, 20), st.integers(1, 4))
def test_rate_interval_is_clopper_pearson_over_specimens(n_correct, n_replicates):
    groups = np.repeat(np.arange(20), n_replicates)
    samples = HeldOutSamples(0 * groups, groups, is_cross_validated=False)
    _, *bounds = samples.estimate_recall((groups >= n_correct).astype(int), 0)
    np.testing.assert_allclose(bounds, stats.binomtest(n_correct, 20).proportion_ci(), atol=1e-9)


def test_recall_interval_at_chance_includes_constant_model():
    labels, indices = np.repeat([0, 1], 30), np.arange(60)
    samples, predictions = HeldOutSamples(labels, indices, True), (indices % 5 == 0).astype(int)
    assert samples.estimate_recall(predictions, 0).high == 1
    assert samples.estimate_recall(predictions, 1).low == 0
    _, low, high = samples.estimate_recall(labels ^ predictions, 0)
    assert 0 < low < high < 1


@given(st.floats(0.01, 0.99))
def test_auc_bounds_solve_score_equation(auc):
    labels = np.repeat([0, 1], [30, 12])
    _, low, high = HeldOutSamples(labels, np.arange(42), False).compute_auc_interval(auc)
    errors = [(auc - a) / np.sqrt(compute_auc_variance(a, 30, 12)) for a in (low, high)]
    np.testing.assert_allclose(errors, [1.959964, -1.959964], 1e-5)
    wider = HeldOutSamples(labels, np.arange(42), True).compute_auc_interval(auc)
    assert wider.low < low < high < wider.high


def test_perfect_auc_keeps_an_interval():
    labels = np.repeat([0, 1], 10)
    value, low, high = HeldOutSamples(labels, np.arange(20), False).estimate_auc(labels, 1)
    assert 0.7 < low < 0.9 < value == high == 1


@pytest.mark.parametrize(("n_specimens", "n_replicates"), [(8, 1), (39, 1), (200, 1), (12, 4)])
def test_threshold_gives_requested_sensitivity_on_average(n_specimens, n_replicates):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(2 * n_specimens), n_replicates)
    mask, sensitivities = groups < n_specimens, []
    for _ in range(200):
        scores = rng.normal(size=2 * n_specimens)[groups] + 2 * mask
        sensitivities.append(stats.norm.sf(select_threshold(scores, mask, groups, 0.95), 2))
    assert 0.91 < np.mean(sensitivities) < 0.975


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["1.0", "", "0.0"], ["0", "1"], [1, -1, 0]),
        (["1"], ["0.0", "1.0"], [1]),
        (["1", "1.0"], ["1", "1.0"], [0, 1]),
        (["01", "1.10"], ["1", "1.1"], [-1, -1]),
        (["1.00"], [0, 1], [1]),
    ],
)
def test_labels_match_integer_classes_written_as_floats(labels, classes, expected):
    assert find_class_indices(np.array(labels), np.array(classes)).tolist() == expected


def test_threshold_lies_between_separated_classes():
    scores = np.r_[np.arange(19.0), np.arange(100.0, 119)]
    assert select_threshold(scores, scores > 50, np.arange(38), 0.95) == 59


def test_threshold_changes_predictions_and_is_saved(tmp_path):
    (X, y), (X_new, y_new) = make_cohort(), make_cohort(1000, seed=1)
    model = subspan.AutoClassifier("balanced").fit(X, y)
    probabilities = model.predict_proba(X_new)
    model.set_positive_class("cancer", sensitivity=0.97).save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    is_positive = loaded.predict(X_new) == "cancer"
    assert np.array_equal(is_positive, probabilities[:, 0] >= loaded.threshold_)
    assert is_positive[y_new == "cancer"].mean() > 0.93 > np.mean(probabilities[::2, 0] > 0.5)
    with pytest.raises(InvalidParameterError, match="before save"):
        loaded.set_positive_class("cancer")
    assert model.set_positive_class("cancer").threshold_ is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "tumor"}, "one of cancer, healthy. Got 'tumor'"),
        ({"sensitivity": 0.9}, "positive= must name"),
        ({"positive": "cancer", "sensitivity": 95}, r"fraction in \(0, 1\)"),
    ],
)
def test_invalid_positive_or_sensitivity_raises(options, message):
    with pytest.raises(InvalidParameterError, match=message):
        subspan.compare(*make_cohort(), ["raw"], **options)


def test_comparison_threshold_does_not_depend_on_probes():
    (X, y), (train, probe) = make_cohort(160), np.split(np.arange(160), 2)
    options = {"splits": [Split(train, train, probe)], "positive": "cancer", "sensitivity": 0.9}
    first = subspan.compare(X, y, ["lr=logistic:alpha=1"], **options)
    X[probe] -= 3
    second = subspan.compare(X, y, ["lr=logistic:alpha=1"], **options)
    assert first["lr"].trials[0].threshold == pytest.approx(second["lr"].trials[0].threshold)
    before, after = (c.estimate_diagnostic_scores("lr") for c in (first, second))
    assert before["sensitivity"].value >= 0.85 > 0.2 > after["sensitivity"].value


def test_positive_class_swaps_sensitivity_and_specificity():
    runs = [
        subspan.compare(*make_cohort(), ["raw"], folds=4, positive=p) for p in ("cancer", "healthy")
    ]
    first, second = (run.estimate_diagnostic_scores("raw") for run in runs)
    assert first["sensitivity"].value == runs[0]["raw"].recalls["cancer"]
    assert first["sensitivity"] == second["specificity"]
    assert first["auc"] == pytest.approx(second["auc"])
    assert not np.allclose(*(run["raw"].class_roc[1] for run in runs))


def test_shift_ignores_class_mix_and_single_outlier():
    X, y = make_cohort()
    X[:, 0] += 10 * (y == "cancer")
    mean_range = ClassMeanRange.from_samples(X[:40], y[:40], np.arange(40))
    batch = X[40::2].copy()
    batch[0, 1], batch[:, 2] = 1e6, batch[:, 2] - 5
    shifts = mean_range.compute_shifts(batch, X[:40].std(axis=0))
    assert (np.abs(shifts) > mean_range.compute_limit(20)).tolist() == [False, False, True, False]
    assert shifts[2] < 0


@pytest.mark.parametrize(
    ("n_small", "n", "expected"), [(18, 20, True), (8, 20, False), (3, 3, False)]
)
def test_p_values_show_shift_only_if_most_are_small(n_small, n, expected):
    p_values = np.where(np.arange(n) < n_small, 0.001, 0.5)
    assert BatchShift(p_values, np.zeros(0), np.inf).is_detected is expected
