"""Discriminative common vectors (Cevikalp, Neamtu, Wilkes and Barkana 2005)."""

from dataclasses import dataclass

from subspan.core.forms import QuadraticForm, between_classes, within_classes
from subspan.core.span import Span
from subspan.methods.ratio import NullSpace
from subspan.methods.ratio.ratio import LDA_HALF_SATURATION


@dataclass(repr=False, eq=False, kw_only=True)
class DCV(NullSpace):
    """Discriminative common vectors: PCA of the class means in the null space of Sw.

    Sw is the within-class scatter matrix. If it has no null space, the method is LDA.

    Examples:
        >>> from sklearn.datasets import load_digits
        >>> from subspan import DCV
        >>> X, y = load_digits(return_X_y=True)
        >>> model = DCV().fit(X[:30], y[:30])  # fewer samples than features
        >>> model.solver_, model.n_components_
        ('null_space', 9)
    """

    _half_saturation = LDA_HALF_SATURATION

    def push(self, span: Span) -> QuadraticForm:
        """Return the form of LDA's between-class scatter, which is maximized."""
        return between_classes(span.labels)

    def pull(self, span: Span) -> QuadraticForm:
        """Return the form of LDA's within-class scatter, which is minimized."""
        return within_classes(span.labels)
