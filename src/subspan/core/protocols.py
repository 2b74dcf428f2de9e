"""Structural types, importable without scikit-learn."""

from typing import Any, Protocol, Self

from subspan.core.arrays import ArrayLike


class Transformer(Protocol):
    """Any scikit-learn transformer: a built-in method, a Pipeline, or a user-defined class."""

    def fit(self, X: ArrayLike, y: ArrayLike = None) -> Self:
        """Fit the transformer to samples X and labels y, and return it."""

    def transform(self, X: ArrayLike) -> ArrayLike:
        """Map the samples in X to the output features."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor parameters, with those of nested estimators if `deep` is set."""

    def set_params(self, **parameters: Any) -> Self:
        """Set constructor parameters, and return the transformer."""
