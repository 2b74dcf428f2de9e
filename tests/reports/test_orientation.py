"""The orientation of confusion matrices, ROC curves and ranks in results, tables and plots.

The data is asymmetric, so that a transposed, swapped or reversed output cannot pass.
"""

import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import make_blobs
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from subspan import compare
from subspan.evaluation import Study, plots, random_splits
from subspan.reports.comparison import build_comparison_report
from subspan.reports.comparison.studies import build_study_report

X, _ = make_blobs(200, 3, 1)
Y = np.repeat(np.arange(4), [20, 30, 50, 100])
X += 1.3 * np.eye(4, 3)[Y]
(SPLIT,) = random_splits(Y, 0.5, 1)
Y_TRUE = Y[SPLIT.probe]
PROBABILITIES = (
    LogisticRegression().fit(X[SPLIT.train], Y[SPLIT.train]).predict_proba(X[SPLIT.probe])
)
CONFUSION = metrics.confusion_matrix(Y_TRUE, PROBABILITIES.argmax(axis=1))
TRUE_MASK = np.eye(4, dtype=bool)[Y_TRUE]


@pytest.fixture(scope="module")
def comparison():
    return compare(X, Y, {"model": LogisticRegression()}, splits=[SPLIT], groups="none")


@pytest.fixture(scope="module")
def study():
    methods = {"pca": "pca:n_components=1", "constant": DummyClassifier(), "raw": "raw"}
    return Study(
        {str(c): compare(*make_blobs(20 * c, 20, c), methods, repeats=1) for c in (4, 5, 6)}
    )


@pytest.fixture
def ax():
    return Figure().subplots()


def compute_reference_roc(positive, scores, rates):
    fpr, tpr, _ = metrics.roc_curve(positive, scores, drop_intermediate=False)
    return np.array([tpr[fpr <= rate + 1e-12].max() for rate in rates])


def compute_reference_mean_ranks(study):
    errors = [[1 - r.balanced_accuracy for r in run.results] for run in study.comparisons.values()]
    return rankdata(errors, axis=1).mean(axis=0)


def test_confusion_matrix_has_true_classes_as_rows(comparison):
    assert (CONFUSION != CONFUSION.T).any()
    np.testing.assert_array_equal(comparison.best.confusion_matrix[1], CONFUSION)


def test_confusion_table_has_true_classes_as_rows(comparison):
    (table,) = (t for t in build_comparison_report(comparison).tables if t.name == "confusion")
    assert table.columns == ["Class", "0", "1", "2", "3"]
    assert table.rows == [[str(label), *counts] for label, counts in enumerate(CONFUSION.tolist())]


def test_plot_confusion_has_true_classes_on_y_axis(comparison, ax):
    plots.plot_confusion(comparison.best, ax)
    expected = 100 * CONFUSION / CONFUSION.sum(axis=1, keepdims=True)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Predicted class", "True class")
    np.testing.assert_allclose(ax.collections[0].get_array(), expected)
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (j + 0.5, i + 0.5): f"{expected[i, j]:.0f}" for i, j in np.argwhere(CONFUSION)
    }


def test_verification_roc_has_false_accepts_on_x_axis(comparison, ax):
    far = np.geomspace(1e-4, 1, 41)
    tar = compute_reference_roc(TRUE_MASK.ravel(), PROBABILITIES.ravel(), far)
    np.testing.assert_allclose(comparison.best.roc, [far, tar])
    exported = comparison.best.to_dict()["roc"]
    np.testing.assert_allclose(
        [exported["false_accept_rate"], exported["true_accept_rate"]], [far, tar]
    )
    np.testing.assert_allclose(plots.plot_roc(comparison, ax).lines[0].get_data(), [far, 100 * tar])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("False-accept rate", "True accepts (%)")


def test_class_roc_has_false_positives_on_x_axis(comparison, ax):
    fpr = np.linspace(0, 1, 101)
    curves = [compute_reference_roc(TRUE_MASK[:, c], PROBABILITIES[:, c], fpr) for c in range(4)]
    expected = np.array([fpr, np.mean(curves, axis=0)])
    np.testing.assert_allclose(comparison.best.class_roc, expected)
    np.testing.assert_allclose(
        plots.plot_class_roc(comparison, ax).lines[0].get_data(), 100 * expected
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("False positives (%)", "True positives (%)")


def test_cmc_matches_top_k_accuracy(comparison, ax):
    expected = np.r_[
        [metrics.top_k_accuracy_score(Y_TRUE, PROBABILITIES, k=k) for k in (1, 2, 3)], 1
    ]
    np.testing.assert_allclose(comparison.best.cmc, expected)
    assert comparison.best.get_rank_accuracy(2) == pytest.approx(expected[1])
    line = plots.plot_cmc(comparison, ax).lines[0]
    np.testing.assert_allclose(line.get_data(), [[1, 2, 3, 4], 100 * expected])


def test_study_mean_ranks_give_best_method_rank_one(study):
    assert study.mean_ranks.tolist() == compute_reference_mean_ranks(study).tolist() == [2, 3, 1]
    assert build_study_report({None: study}).tables[0].rows[-1] == ["Mean rank", 2, 3, 1, None]


def test_plot_ranks_draws_best_method_at_rank_one_on_left(study, ax):
    plots.plot_ranks(study, ax)
    labels = [text.get_text().strip() for text in ax.texts]
    assert labels == ["raw (1.00)", "pca (2.00)", "constant (3.00)"]
    assert [line.get_xdata()[0] for line in ax.lines[-3:]] == [1, 2, 3]
    assert not ax.xaxis_inverted()
