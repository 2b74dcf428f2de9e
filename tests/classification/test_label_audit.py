"""`LabelAudit`, and the gross-outlier filter that it has in common with `AutoClassifier`."""

import numpy as np
import pytest
from samples import DATA, make_blobs, needs_data
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from subspan import AutoClassifier, LabelAudit
from subspan.data import Options, read_dataset


@parametrize_with_checks([LabelAudit()])
def test_label_audit_passes_estimator_checks(estimator, check):
    check(estimator)


def test_label_audit_flags_counts_and_corrects_wrong_labels():
    X, y = make_blobs(300, 20, separation=0.9)
    mislabeled, names = np.arange(300) % 10 == 3, np.array(list("abcd"))
    audit = LabelAudit().fit(X, names[(y + mislabeled * (1 + np.arange(300) // 20 % 3)) % 4])
    assert audit.outliers_[mislabeled].mean() > 0.85
    assert audit.outliers_[~mislabeled].sum() <= 4
    assert audit.n_wrong_ == pytest.approx(30, abs=6)
    assert np.mean(audit.likelier_labels_[mislabeled] == names[y[mislabeled]]) > 0.9
    np.testing.assert_array_equal(audit.outliers_, audit.outlier_scores_ >= 0.5)


@pytest.mark.parametrize(("separation", "max_rate"), [(0, 0.01), (0.3, 0.07), (2, 0)])
def test_label_audit_rarely_flags_correct_labels(separation, max_rate):
    audits = [
        LabelAudit().fit(*make_blobs(200, 20, separation=separation, seed=seed))
        for seed in range(4)
    ]
    assert np.mean([audit.outliers_ for audit in audits]) <= max_rate


def test_label_audit_flags_labels_flipped_to_rare_class():
    X = np.random.default_rng(0).normal(size=(200, 6)) + 4.0 * (np.arange(200) >= 180)[:, None]
    flagged = LabelAudit().fit(X, np.arange(200) >= 165).outliers_
    assert flagged[165:180].sum() >= 12
    assert flagged.sum() <= 17


def test_label_audit_flags_class_conditional_noise():
    X, y = load_digits(return_X_y=True)
    X, y = X[y < 5], y[y < 5]
    mislabeled = np.random.default_rng(0).choice(np.flatnonzero(y == 0), 53, replace=False)
    y[mislabeled] = 3
    assert LabelAudit().fit(X, y).outliers_[mislabeled].mean() > 0.6


def test_label_audit_flags_isolated_samples_but_not_small_class():
    X, y = make_blobs(120, 20, c=2)
    X[:3] += 4 * np.random.default_rng(1).normal(size=20)
    X[3], X[4:7], y[4:7] = -9999, X[6] + X[4:7] + 5, 2
    audit = LabelAudit().fit(X, y)
    assert np.flatnonzero(audit.apart_).tolist() == [0, 1, 2, 3]
    assert audit.outliers_[:4].all()


def test_auto_classifier_excludes_sample_of_fill_values():
    X, y = make_blobs(400, 5)
    y = np.hypot(X[:, 0], X[:, 1]) > 2
    clean = AutoClassifier().fit(X[1:200], y[1:200])
    X[0] = 1e30
    model = AutoClassifier().fit(X[:200], y[:200])
    assert np.flatnonzero(model.outliers_).tolist() == [0]
    assert model.held_out_accuracy_ == clean.held_out_accuracy_
    np.testing.assert_allclose(model.predict_proba(X[200:]), clean.predict_proba(X[200:]))


def test_label_audit_flags_all_replicates_of_mislabeled_group():
    X, y = make_blobs(60, 30, c=3)
    y[0], y[1] = 1, 3
    groups = np.arange(180) // 3
    X = X[groups] + 0.05 * np.random.default_rng(0).normal(size=(180, 30))
    audit = LabelAudit().fit(X, y[groups], groups)
    assert np.flatnonzero(audit.outliers_).tolist() == [0, 1, 2]
    assert np.flatnonzero(~audit.judged_).tolist() == [3, 4, 5]


@needs_data
def test_label_audit_flags_few_clean_spectra():
    data = read_dataset(DATA / "mayonnaise.csv", Options(label="oil", groups="jar"))
    for groups in None, data.groups:
        assert LabelAudit().fit(data.X, data.y, groups).outliers_.sum() <= 3
