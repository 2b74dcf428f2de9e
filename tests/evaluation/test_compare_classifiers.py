"""Classifiers, searches and grids in a comparison."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from samples import make_blobs
from scipy import sparse
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from subspan import LDA, PCA, SubspaceClassifier, compare
from subspan.evaluation import Grid, Split, predictors, random_splits, trial
from subspan.evaluation.catalog import parse_projection, resolve_methods
from subspan.exceptions import ExternalEstimatorError, InputError

X, Y = make_blobs(90, 12, 3, separation=0.5)
X, Y = X[(Y > 0) | (np.arange(90) < 36)], Y[(Y > 0) | (np.arange(90) < 36)]  # one rarer class
SPLITS = random_splits(Y, 0.5, 3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_result_scores_match_scikit_learn(n_classes):
    x, y = X[n_classes > Y], np.array(["a", "b", "c"])[Y[n_classes > Y]]
    splits = random_splits(y, 0.5, 3)
    result = compare(x, y, [LogisticRegression()], splits=splits).best
    y_true, y_pred, areas, losses = [], [], [], []
    for split in splits:
        model = LogisticRegression().fit(x[split.train], y[split.train])
        y_true += y[split.probe].tolist()
        y_pred += model.predict(x[split.probe]).tolist()
        probabilities = model.predict_proba(x[split.probe])
        scores = probabilities[:, 1] if n_classes == 2 else probabilities
        areas.append(metrics.roc_auc_score(y[split.probe], scores, multi_class="ovr"))
        losses.append(metrics.log_loss(y[split.probe], probabilities))
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y_true, y_pred))
    assert result.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(y_true, y_pred)
    )
    assert (result.auc, result.log_loss) == pytest.approx((np.mean(areas), np.mean(losses)))
    assert result.confusion_matrix[1].tolist() == metrics.confusion_matrix(y_true, y_pred).tolist()
    index, n_errors, n_tests, prediction = result.hardest_rows()[0]
    assert 0 < n_errors <= n_tests == sum(index in split.probe for split in splits)
    assert prediction != y[index]


def test_binary_roc_uses_decision_score_difference():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    x = (rng.normal(size=(120, 10)) + 1.2 * y[:, None]) * rng.lognormal(0, 0.5, (120, 1))
    (split,) = random_splits(y, 0.5, 1)
    result = compare(x, y, ["lda"], splits=[split]).best
    model = SubspaceClassifier(LDA()).fit(x[split.train], y[split.train])
    scores = model.decision_function(x[split.probe])
    fpr, tpr, _ = metrics.roc_curve(y[split.probe], scores, drop_intermediate=False)
    assert result.auc == pytest.approx(metrics.auc(fpr, tpr))
    assert result.equal_error_rate == pytest.approx(np.interp(0, fpr + tpr - 1, fpr))


@pytest.mark.parametrize("name", ["auto", "plsda", "svm", "logistic", "ridge", "shrinkage-lda"])
def test_named_classifiers_are_invariant_to_feature_scale(name):
    units = 10.0 ** np.arange(12)
    first, second = (compare(x, Y, [name], splits=SPLITS[:1]).best for x in (X, X * units))
    assert first.n_components is None
    assert first.accuracy == pytest.approx(second.accuracy, abs=0.09 if name == "auto" else 0)
    assert first.accuracy > 0.55


def test_baseline_accepts_parameters_and_sparse_input():
    name = "forest:n_estimators=5:max_features=2/3"
    result = compare(sparse.csr_array(X), Y, [name], splits=SPLITS[:1]).best
    assert result.chosen[0]["model__max_features"] in (2, 3)


def test_grid_matches_refit_with_best_parameters():
    grid = Grid(PCA(), {"n_components": np.array([1, 8, 500])})  # the last cannot be fitted
    with pytest.warns(UserWarning, match="Skipped a grid setting"):
        result = compare(X, Y, [grid], splits=SPLITS).best
    assert json.dumps(result.to_dict())
    for split, accuracy, params in zip(SPLITS, result.accuracies, result.chosen, strict=True):
        model = make_pipeline(PCA(**params), KNeighborsClassifier(1))
        model.fit(X[split.train], Y[split.train])
        assert accuracy == pytest.approx(model.score(X[split.probe], Y[split.probe]))
    with pytest.raises(InputError, match="limit"):
        compare(X, Y, ["pca:n_components=400/500"], splits=SPLITS)


def test_grid_tunes_with_one_sample_per_class():
    assert compare(*make_blobs(60, 30, 12, 3), ["plsda"], train=1, repeats=1).best.accuracy > 0.9


def test_grid_excludes_probes_and_keeps_groups_intact():
    groups, fits = np.arange(len(Y)) // 2, []

    class Spy(ClassifierMixin, BaseEstimator):
        def __init__(self, k=1):
            self.k = k

        def fit(self, X, y):
            self.indices_ = X[:, 0].astype(int)
            return self

        def predict(self, X):
            fits.append((self.indices_, X[:, 0].astype(int)))
            return np.zeros(len(X), int)

    indexed_X = np.column_stack([np.arange(len(Y)), X])
    comparison = compare(indexed_X, Y, [Grid(Spy(), {"k": [1, 2]})], groups=groups, repeats=1)
    *inner, last = fits
    assert len(inner) == 10
    assert last[0].tolist() == comparison.splits[0].train.tolist()
    for trained, tested in inner:
        assert {*trained, *tested} <= set(comparison.splits[0].train)
        assert not set(groups[trained]) & set(groups[tested])


def test_search_receives_groups_if_its_splitter_accepts_them():
    searches = [GridSearchCV(SVC(), {"C": [1, 10]}, cv=cv) for cv in (GroupKFold(3), 3)]
    comparison = compare(X, Y, searches, groups=np.arange(len(Y)) // 2, repeats=1)
    (split,) = comparison.splits
    reference = clone(searches[1]).fit(X[split.train], Y[split.train])
    assert comparison.results[1].accuracy == reference.score(X[split.probe], Y[split.probe])
    assert comparison.results[0].accuracy > 0.5


def test_prepare_is_fitted_on_training_samples_only():
    X_missing = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    steps = SimpleImputer().set_output(transform="pandas")
    result = compare(X_missing, Y, ["raw"], splits=SPLITS, prepare=steps).best
    model = make_pipeline(SimpleImputer(), KNeighborsClassifier(1))
    expected = [
        model.fit(X_missing[s.train], Y[s.train]).score(X_missing[s.probe], Y[s.probe])
        for s in SPLITS
    ]
    np.testing.assert_allclose(result.accuracies, expected)


def test_resolve_methods_parses_titles_parameters_and_grids():
    methods = resolve_methods(["Tuned=lda:ridge=0.1/1:pca=5", "sklearn.svm.SVC:C=2", "lda:ridge=1"])
    assert list(methods) == ["Tuned", "sklearn.svm.SVC:C=2", "lda:ridge=1"]
    assert (methods["Tuned"].values, methods["Tuned"].method.pca) == ({"ridge": [0.1, 1]}, 5)
    assert methods["sklearn.svm.SVC:C=2"].C == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: resolve_methods("no.such.Class"), "Cannot import"),
        (lambda: resolve_methods("os.getcwd"), "not a scikit-learn estimator class"),
        (lambda: resolve_methods("sklearn.pipeline.Pipeline"), "needs a default"),
        (lambda: resolve_methods("svm:c=1"), "no parameter 'c'"),
        (lambda: resolve_methods(["A=lda", "A=pca"]), "named twice"),
        (lambda: parse_projection("lda:ridge=1/2"), "only compare"),
        (lambda: compare(X, Y, [LinearRegression()]), "Use a classifier"),
        (lambda: compare(X, Y, splits=SPLITS, folds=3), "only one of"),
    ],
)
def test_invalid_method_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_compare_is_invariant_to_batch_size(monkeypatch):
    methods = ["raw", LogisticRegression()]
    monkeypatch.setattr(trial, "MAX_IMPOSTOR_COSTS", 50)
    unbatched = compare(X, Y, methods, splits=SPLITS).to_frame().drop(columns="seconds")
    monkeypatch.setattr(predictors, "MAX_COSTS_PER_BATCH", 1)
    monkeypatch.setattr(predictors, "MIN_PROBES_PER_BLOCK", 7)
    batched = compare(X, Y, methods, splits=SPLITS).to_frame().drop(columns="seconds")
    pd.testing.assert_frame_equal(unbatched, batched)


def test_compare_does_not_allocate_full_cost_matrix(monkeypatch):
    monkeypatch.setattr(predictors, "MAX_COSTS_PER_BATCH", 100_000)
    monkeypatch.setattr(trial, "MAX_IMPOSTOR_COSTS", 100_000)
    (x, y), indices = make_blobs(8000, 4, 2000, separation=50), np.arange(8000)
    tracemalloc.start()
    split = Split(indices[:2000], indices[:2000], indices[2000:])
    result = compare(x, y, [FunctionTransformer()], splits=[split], groups="none").best
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.accuracy > 0.9
    assert peak < 8 * 6000 * 2000 / 3


class RejectingClassifier(ClassifierMixin, BaseEstimator):
    """A third-party classifier that raises ValueError in the method named `failing_method`."""

    def __init__(self, failing_method=None):
        self.failing_method = failing_method

    def _check(self, method_name):
        if self.failing_method == method_name:
            raise ValueError(f"rejected in {method_name}")
        return self

    def set_params(self, **params):
        return super().set_params(**params)._check("set_params")

    def fit(self, X, y):
        return self._check("fit")

    def predict(self, X):
        self._check("predict")
        return np.zeros(len(X), int)

    def predict_proba(self, X):
        self._check("predict_proba")
        return np.full((len(X), 3), 1 / 3)


class RejectingTransformer(RejectingClassifier):
    def transform(self, X):
        self._check("transform")
        return X


@pytest.mark.parametrize("name", ["set_params", "fit", "transform", "predict", "predict_proba"])
def test_external_value_error_skips_grid_setting_or_raises_input_error(name):
    method = RejectingTransformer() if name == "transform" else RejectingClassifier()
    grid = Grid(method, {"failing_method": [name, None]}, by_log_loss=name == "predict_proba")
    with pytest.warns(UserWarning, match=f"Skipped a grid setting: rejected in {name}"):
        assert compare(X, Y, [grid], splits=SPLITS[:1]).best.chosen == [{"failing_method": None}]
    with pytest.raises(InputError, match=f"rejected in {name}"):
        compare(X, Y, [Grid(method, {"failing_method": [name]})], splits=SPLITS[:1])


@pytest.mark.parametrize("function", [np.ravel, lambda X: X[:1], lambda X: np.nan * X])
def test_invalid_transform_output_raises_external_estimator_error(function):
    with pytest.raises(ExternalEstimatorError, match="expected finite values with shape"):
        compare(X, Y, [FunctionTransformer(function)], splits=SPLITS[:1])


def test_grid_does_not_skip_internal_value_error(monkeypatch):
    def fail(*_):
        raise ValueError("internal")

    monkeypatch.setattr(predictors, "Gallery", fail)
    with pytest.raises(ValueError, match=r"^internal$") as error:
        compare(X, Y, ["lda:ridge=0.1/1"], splits=SPLITS[:1])
    assert not isinstance(error.value, InputError)


@pytest.mark.parametrize(
    ("spec", "expected_code", "message"),
    [
        ("svm:C=-1", 2, "The 'C' parameter of SVC"),
        ("svm:C=-1/1:gamma=0.1", 0, "Skipped a grid setting: The 'C' parameter of SVC"),
        ("sklearn.neighbors.KNeighborsClassifier:n_neighbors=500", 2, "n_neighbors = 500"),
    ],
)
def test_compare_command_reports_rejected_parameters(cli, tmp_path, spec, expected_code, message):
    np.savez(tmp_path / "data.npz", X=X, y=Y)
    code, _, stderr = cli("compare", tmp_path / "data.npz", "--methods", spec, "--repeats", 1)
    assert code == expected_code
    assert message in stderr
