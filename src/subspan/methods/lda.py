"""Linear discriminant analysis (Fisher 1936; on faces, Belhumeur et al. 1997)."""

from dataclasses import dataclass

from subspan.core.forms import between_classes, within_classes
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import Ratio
from subspan.methods.ratio.ratio import LDA_HALF_SATURATION


@dataclass(repr=False, eq=False, kw_only=True)
class LDA(Ratio):
    """Regularized linear discriminant analysis: Sb v = lambda (Sw + delta I) v.

    Sb and Sw are the between-class and within-class scatter matrices. There are at most
    n_classes - 1 components. Fisherfaces is `LDA(pca="fisher", ridge=0, scaling="unit")`.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import LDA
        >>> X, y = load_wine(return_X_y=True)
        >>> LDA().fit_transform(X, y).shape
        (178, 2)
    """

    _half_saturation = LDA_HALF_SATURATION

    def forms(self, span: Span) -> FormPair:
        """Return the forms of the between-class and within-class scatter matrices."""
        return between_classes(span.labels), within_classes(span.labels)
