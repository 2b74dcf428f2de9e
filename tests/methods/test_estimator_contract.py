"""The scikit-learn contract, error messages, help text, and refitting on subsets."""

import pickle
import pydoc
import re

import numpy as np
import pandas as pd
import pyarrow
import pytest
from samples import get_exported_methods, make_blobs
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA as SklearnPCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from subspan import (
    LDA,
    LMTS,
    LPP,
    NDP,
    PCA,
    AutoClassifier,
    Equalize,
    OneClassClassifier,
    PanelClassifier,
    SubspaceClassifier,
    UnitLength,
)
from subspan.base.cloning import fit_with_clipped_dimensions
from subspan.evaluation.catalog import parse_projection
from subspan.exceptions import ExternalEstimatorError, InputError


def get_expected_failures(estimator):
    reason = "A repeated sample is cross-validated as a replicate, and does not act as a weight."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [cls() for cls in get_exported_methods()]
    + [LPP(supervised=False), LDA(kernel="rbf"), SubspaceClassifier(), AutoClassifier()]
    + [PanelClassifier(), OneClassClassifier(), UnitLength(), UnitLength(centre=True), Equalize()],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_method_supports_grid_search_and_pandas_output(method):
    X, y = make_blobs()
    pipeline = make_pipeline(method(), KNeighborsClassifier(1))
    name = method.__name__.lower()
    search = GridSearchCV(pipeline, {f"{name}__n_components": [1, 3]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.85
    frame = method(2).set_output(transform="pandas").fit_transform(pd.DataFrame(X), y)
    assert list(frame.columns) == [f"{name}0", f"{name}1"]


def test_precomputed_kernel_supports_cross_validation():
    X, y = make_blobs()
    model = SubspaceClassifier(LDA(kernel="precomputed"))
    assert cross_val_score(model, X @ X.T, y, cv=2, error_score="raise").mean() > 0.9


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LMTS(0), "'n_components' parameter of LMTS must be None, an integer >= 1 or 'all'. Got 0"),
        (LMTS(n_within=2.5), "'n_within' parameter .* Got 2.5"),
        (LMTS(ridge=-1), "'ridge' parameter .* 'auto', 'paper' or a number >= 0. Got -1"),
        (LMTS(ridge=float("nan")), "'ridge' parameter .* Got nan"),
        (LMTS(outlier_level=7), "'outlier_level' parameter .* Got 7"),
        (LMTS(weights=lambda d: -d), "non-negative weight"),
        (LMTS(outliers="weight", outlier_threshold=0), "outlier_threshold=0 .* Increase it"),
        (LMTS(outlier_threshold=9), "outlier_threshold=9 requires outliers='weight'"),
        (LDA(outliers="weight"), "'outliers' parameter of LDA .* Got 'weight'"),
        (LDA(4), "limit of 3"),
        (LDA(ridge=0), "rank 16 in 19 dimensions.* pca=16"),
        (LDA(pca=50), "'pca' parameter must be <= 19"),
        (LDA(kernel="precomputed"), "must be square"),
        (NDP(4), "limit of 3"),
        (NDP(scaling="whiten"), "scaling='whiten' applies to solver='eigen'"),
        (LPP(supervised=False, outliers="auto"), "needs labels"),
    ],
)
def test_fit_rejects_invalid_parameters(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*make_blobs(20, 30))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda X, y: (X, 0 * y), "only one class, 0"),
        (lambda X, y: (X, y[1:]), "y has 59 labels; expected 60"),
        (lambda X, y: (X, np.c_[y, y]), "y should be a 1d array"),
        (lambda X, y: (X, y + 0.5), "label 0.5"),
        (lambda X, y: (X, [None, *y[1:]]), "sample 0 is missing"),
        (lambda X, y: (X, np.ma.masked_equal(y, 2)), "sample 2 is missing"),
        (
            lambda X, y: (X, np.where(y == 1, np.datetime64("NaT", "D"), y.astype("M8[D]"))),
            "sample 1 is missing",
        ),
        (lambda X, y: (X, y, y[1:]), r"shape \(60,\)\. Got \(59,\)"),
        (lambda X, y: (X, y, [None, *y[1:]]), "group of sample 0 is missing"),
        (lambda X, y: (X, ["a", *y[1:].tolist()]), "mix int and str"),
        (lambda X, y: (X[:, 0], y), "Reshape your data"),
        (lambda X, y: (0 * X, y), "All samples in X are identical"),
        (lambda X, y: (1e200 * X, y), "overflow"),
    ],
)
def test_fit_rejects_invalid_data(corrupt, message):
    with pytest.raises(InputError, match=message):
        LMTS().fit(*corrupt(*make_blobs()))


def test_fit_does_not_modify_input(method, shape):
    X, y = make_blobs(*shape)
    X.flags.writeable = False
    assert method().fit_transform(X, y).shape[0] == len(X)


@pytest.mark.parametrize("model", [LDA(3), SubspaceClassifier(LDA(3))], ids=repr)
def test_failed_fit_preserves_previous_model(model):
    X, y = make_blobs()
    before = pickle.dumps(model.fit(X, y))
    with pytest.raises(InputError, match="limit of 1"):
        model.fit(pd.DataFrame(X[:, :5], columns=list("vwxyz")), np.array(["a", "b"])[y % 2])
    assert pickle.dumps(model) == before


def test_fit_steps_set_no_attributes(method, monkeypatch):
    model = method()
    parameters = set(vars(model))
    monkeypatch.setattr(method, "_set_fitted_attributes", lambda self, attributes: self)
    assert set(vars(model.fit(*make_blobs()))) == parameters


def test_help_lists_every_parameter_and_attribute(method):
    text, model = pydoc.render_doc(method, renderer=pydoc.plaintext), method().fit(*make_blobs())
    description = text[: text.index("Method resolution order")]
    for name in vars(model).keys() - {"n_features_in_"}:
        assert f" {name}: " in description


def test_docstring_ends_with_examples_of_its_class(method):
    titles = [line for line in method.__doc__.splitlines() if re.fullmatch(r"\w+:", line)]
    assert titles == ["Parameters:", "Attributes:", "Examples:"]
    assert f">>> from subspan import {method.__name__}\n" in method.__doc__


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (LDA(4, pca=5), LDA(3, pca=5)),
        (LDA(2, pca=30), LDA(2, pca=19)),
        (LDA(pca=18, ridge=0), LDA(pca=16, ridge=0)),
        (make_pipeline(SklearnPCA(9), LDA(4)), make_pipeline(SklearnPCA(9), LDA(3))),
        (SklearnPCA(25), SklearnPCA()),
        (make_pipeline(SklearnPCA(22), LDA(2)), make_pipeline(SklearnPCA(), LDA(2))),
        (make_pipeline(PCA(4), LDA(4)), make_pipeline(PCA(4), LDA(3))),
    ],
    ids=repr,
)
def test_clipped_fit_lowers_only_parameters_above_limit(model, expected):
    assert repr(fit_with_clipped_dimensions(model, *make_blobs(20, 30))) == repr(expected)


def test_clipped_fit_propagates_other_errors():
    with pytest.raises(InputError, match="singular"):
        fit_with_clipped_dimensions(LDA(2, ridge=0), *make_blobs(20, 30))
    with pytest.raises(InputError, match=r"'n_components' parameter .* Got -1"):
        fit_with_clipped_dimensions(LDA(-1), *make_blobs(20, 30))


class FailingTransformer(TransformerMixin, BaseEstimator):
    """Raises ValueError for an integer `n_components`, and `retry_error` for None."""

    def __init__(self, n_components=2, retry_error=ValueError):
        self.n_components, self.retry_error = n_components, retry_error

    def fit(self, X, y):
        raise self.retry_error("retry") if self.n_components is None else ValueError("first fit")


@pytest.mark.parametrize("retry_error", [ValueError, TypeError])
def test_clipped_fit_raises_first_error_if_retry_fails(retry_error):
    with pytest.raises(ExternalEstimatorError, match=r"^first fit$"):
        fit_with_clipped_dimensions(FailingTransformer(2, retry_error), *make_blobs())


def test_clipped_fit_converts_external_transform_error():
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.reshape(7, 7)), LDA())
    with pytest.raises(ExternalEstimatorError, match="cannot reshape"):
        fit_with_clipped_dimensions(pipeline, *make_blobs())


def test_clipped_fit_does_not_convert_internal_transform_error(monkeypatch):
    monkeypatch.setattr(PCA, "transform", lambda self, X: X.reshape(7, 7))
    with pytest.raises(ValueError, match="cannot reshape") as error:
        fit_with_clipped_dimensions(make_pipeline(PCA(), LDA()), *make_blobs())
    assert not isinstance(error.value, InputError)


def test_fit_accepts_pyarrow_labels():
    X, y = make_blobs()
    for labels in (pyarrow.array(y), pyarrow.chunked_array([y.astype(str).tolist()])):
        np.testing.assert_allclose(LDA().fit_transform(X, labels), LDA().fit_transform(X, y))


def test_parse_projection_accepts_lowercase_literals():
    model = parse_projection("lmts:outliers=none:standardize=false:ridge=1e-3:scaling=unit")
    assert repr(model) == repr(LMTS(outliers=None, standardize=False, ridge=1e-3, scaling="unit"))
