"""Baselines: scikit-learn classifiers on standardized features, with their default grids."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from subspan.core.arrays import Array, ArrayLike
from subspan.core.matrix.dispatch import to_dense
from subspan.evaluation.grid_search import PerFeatureValues

FINAL_STEP_NAME = "model"


class PLSDA(ClassifierMixin, BaseEstimator):
    """PLS discriminant analysis: regression on one-hot labels, where the largest output wins."""

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def fit(self, X: Array, y: Array) -> Self:
        """Fit PLS to the one-hot labels, with `n_components` clipped to the maximum rank of X."""
        self.classes_, codes = np.unique(y, return_inverse=True)
        n_components = min(self.n_components, len(X) - 1, X.shape[1])
        self.pls_ = PLSRegression(n_components, scale=False).fit(X, np.eye(codes.max() + 1)[codes])
        return self

    def decision_function(self, X: Array) -> Array:
        """Return the regression output for each class, or their difference for two classes."""
        scores = self.pls_.predict(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Array) -> Array:
        """Predict the class with the largest regression output."""
        return self.classes_[self.pls_.predict(X).argmax(axis=1)]


class ShrinkageLDA(ClassifierMixin, BaseEstimator):
    """LDA with Ledoit-Wolf covariance. It has no `transform`, so `compare` uses `predict`."""

    def __init__(self, shrinkage: float | str = "auto") -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Array, y: Array) -> Self:
        """Fit scikit-learn's LDA with the least-squares solver and covariance shrinkage."""
        self.lda_ = LinearDiscriminantAnalysis("lsqr", self.shrinkage).fit(X, y)
        return self

    def predict_proba(self, X: Array) -> Array:
        """Return the posterior class probabilities, shape (n_samples, n_classes)."""
        return self.lda_.predict_proba(X)

    def predict(self, X: Array) -> Array:
        """Predict the class with the highest posterior probability."""
        return self.lda_.predict(X)


def _list_powers(low: int, high: int) -> list[float]:
    """Return the powers of ten from 10**low to 10**high, inclusive."""
    return [10.0**power for power in range(low, high + 1)]


# Each baseline's estimator and grid. The first setting wins a tie, so the simplest come first.
BASELINES: dict[str, tuple[BaseEstimator, dict[str, Any]]] = {
    "plsda": (PLSDA(), {"n_components": [1, 2, 3, 5, 7, 10, 15, 20, 40]}),
    "svm": (SVC(), {"C": _list_powers(-1, 3), "gamma": PerFeatureValues(_list_powers(-3, 1))}),
    "logistic": (LogisticRegression(max_iter=300), {"alpha": _list_powers(-3, 3)[::-1]}),
    "forest": (RandomForestClassifier(200, random_state=0), {"max_features": ["sqrt", "log2"]}),
    "ridge": (RidgeClassifier(), {"alpha": _list_powers(-4, 5)[::-1]}),
    "shrinkage-lda": (ShrinkageLDA(), {}),
}
LOG_LOSS_BASELINES = ("logistic",)  # tuned by log loss, for well-calibrated probabilities


def make_scaled_pipeline(model: BaseEstimator) -> Pipeline:
    """Build a pipeline that densifies and standardizes X before it reaches `model`."""
    densifier = FunctionTransformer(_densify_input)
    return Pipeline([("dense", densifier), ("scale", StandardScaler()), (FINAL_STEP_NAME, model)])


def _densify_input(X: ArrayLike) -> Array:
    """Convert a sparse X to a dense array, which `StandardScaler` needs for centering."""
    return to_dense(X, "Standardizing", "Use auto or lmts.")
