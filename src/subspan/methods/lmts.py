"""Robust large margin discriminant tangent analysis (Yang, He, Zheng and Wang 2011).

The paper's "intra-class" (I) is "within" here, and its "extra-class" (E) is "between".

    Eq. 9          Each sample's neighbors and their weights   `LMTS.forms`
    Eqs. 13-16     The scatter matrices X P^E X', X P^I X'     `LMTS.forms`
    Eqs. 17, 18    The generalized eigenproblem                `Ratio._solve`
    Under eq. 18   The regularization delta                    `compute_published_delta`
    Eq. 19         The weight of each sample                   `LMTS._compute_in_degrees`
    Section 3.3    The outlier rule                            `flag_high_in_degree`
    Section 4      4 and 8 neighbors                           `LMTS._get_neighbor_counts`

Eqs. 10 and 11 give each sample a separate projection, which eq. 12 replaces by one for all. Eqs. 15
and 16 are not symmetric as printed, so the scatter matrices are built from eq. 13.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from subspan.base.parameters import extend_constraints
from subspan.base.schema import LegacyField, NotRequired, Tensor
from subspan.core.arrays import Array
from subspan.core.forms import laplacian
from subspan.core.graphs import EdgeWeights, directed, without
from subspan.core.span import Span
from subspan.exceptions import InvalidParameterError
from subspan.methods.base.fit_steps import FittedAttributes, FormPair
from subspan.methods.ratio import GraphRatio
from subspan.outliers.in_degree import compute_cumulative_weights, flag_high_in_degree

MAX_REPLICATES = 10  # the largest factor on the neighbor counts, which bounds the graph size


@dataclass(repr=False, eq=False, kw_only=True)
class LMTS(GraphRatio):
    """Large margin discriminant tangent analysis: S(between) v = lambda (S(within) + delta I) v.

    This is the paper's eq. 18. S(G) is the sum of w_ij (x_i - x_j)(x_i - x_j)' over the edges from
    each sample to its nearest neighbors in other classes, or in its class (eq. 13). By default,
    both are interpolated with LDA's scatter matrices, as far as cross-validation shows the classes
    to be spherical. The published method is
    `LMTS(ridge="paper", outliers="weight", scaling="unit")`.

    Parameters:
        n_within: Number of same-class neighbors; fewer in a small class. "auto" is the paper's 4,
            times the mean group size. Setting this, `n_between`, `scaling` or `solver` disables
            the interpolation with LDA.
        n_between: Number of other-class neighbors. "auto" is the paper's 8, scaled likewise.
        weights: Edge weights w_ij: "uniform", "heat", or a function of the distances.
        outliers: "auto" excludes mislabeled samples and gross outliers from both graphs. "weight"
            is the paper's rule, which excludes samples of high in-degree from the between-class
            graph. None keeps all samples.
        outlier_level: The cumulative fraction of the total weight that sets that rule's threshold.
        outlier_threshold: The threshold itself, which overrides `outlier_level`.

    Attributes:
        sample_weights_: Each training sample's weighted between-class in-degree (eq. 19).
        accumulation_: The cumulative fraction of the total, over the ascending weights (Fig. 3b).
        outlier_threshold_: With outliers="weight", the weight above which a sample is an outlier.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import LMTS
        >>> X, y = load_wine(return_X_y=True)
        >>> LMTS(n_components=2).fit_transform(X, y).shape
        (178, 2)
        >>> y[0] = 2  # mislabel a sample
        >>> int(LMTS().fit(X, y).likelier_labels_[0])
        0
    """

    n_within: int | str = "auto"
    n_between: int | str = "auto"
    weights: EdgeWeights = "uniform"
    outliers: str | None = "auto"
    outlier_level: float = 0.7
    outlier_threshold: float | None = None

    _constraints = extend_constraints(outliers="weight", n_within="auto", n_between="auto")
    _state_schema: ClassVar = {
        "outlier_threshold": NotRequired(float),
        "sample_weights": LegacyField(Tensor("n")),
        "accumulation": LegacyField(Tensor("n")),
    }

    def forms(self, span: Span) -> FormPair:
        """Return the graph Laplacians P^E and P^I of eq. 14."""
        n_within, n_between = self._get_neighbor_counts(span)
        within, between = span.neighbors(n_within, n_between)  # x^I and x^E in eq. 9
        if self.outliers == "weight":  # section 3.3: no between-class edge touches an outlier
            outlier_mask, _ = self._flag_high_in_degree(span)
            between = span.neighbors(0, n_between, among=~outlier_mask)[1]
            between = without(between, outlier_mask[:, None])
        # The numerator and the denominator of eq. 13.
        return laplacian(directed(between, self.weights)), laplacian(directed(within, self.weights))

    def _get_neighbor_counts(self, span: Span) -> tuple[int, int]:
        """Return (n_within, n_between). "auto" is section 4's 4 or 8 times the mean group size."""
        group_size = min(round(len(span.labels) / len(np.unique(span.groups))), MAX_REPLICATES)
        return (
            4 * group_size if isinstance(self.n_within, str) else self.n_within,
            8 * group_size if isinstance(self.n_between, str) else self.n_between,
        )

    def _compute_in_degrees(self, span: Span) -> Array:
        """Compute eq. 19: the total weight of the between-class edges that end at each sample."""
        between = span.neighbors(*self._get_neighbor_counts(span))[1]
        return directed(between, self.weights).sum(axis=0)

    def _flag_high_in_degree(self, span: Span) -> tuple[Array, float]:
        """Apply the outlier rule of section 3.3, and return the outlier mask and the threshold."""
        weights = self._compute_in_degrees(span)
        return flag_high_in_degree(weights, span.labels, self.outlier_level, self.outlier_threshold)

    # The rest is not in the paper: fitted attributes and parameter handling.

    def _compute_extra_attributes(self, span: Span, components: Array) -> FittedAttributes:
        """Add the in-degree weights, and any outliers by the paper's rule, to the attributes."""
        attributes = super()._compute_extra_attributes(span, components)
        subset = self._subsample_span(span)
        expand = subset.training_set.expand_to_input_samples
        attributes["sample_weights_"] = expand(self._compute_in_degrees(subset), 0)
        attributes["accumulation_"] = compute_cumulative_weights(attributes["sample_weights_"])
        if self.outliers == "weight":
            outlier_mask, attributes["outlier_threshold_"] = self._flag_high_in_degree(subset)
            attributes["outliers_"] = expand(outlier_mask, False)
        return attributes

    @property
    def _uses_published_settings(self) -> bool:
        """Whether `outliers` is "weight", or `ridge` is "paper" or 0."""
        return self.outliers == "weight" or super()._uses_published_settings

    @property
    def _blends_with_lda(self) -> bool:
        """Whether the forms are interpolated with LDA's, which requires automatic settings."""
        is_automatic = self.n_within == self.n_between == self.scaling == "auto"
        return is_automatic and self.solver == "eigen" and not self._uses_published_settings

    def _check_parameters(self) -> None:
        """Validate the parameters, and reject `outlier_threshold` without outliers="weight"."""
        super()._check_parameters()
        if self.outliers != "weight" and self.outlier_threshold is not None:
            raise InvalidParameterError(
                f"outlier_threshold={self.outlier_threshold} requires outliers='weight', the "
                f"paper's rule. Got outliers={self.outliers!r}."
            )
