"""Comparison of methods over several data sets, with the tests of Benavoli et al. (2016)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import stats

from subspan.core.arrays import Array
from subspan.evaluation.results import SIGNIFICANCE_LEVEL, Comparison
from subspan.exceptions import InvalidParameterError

if TYPE_CHECKING:
    import pandas as pd

SCORE_DECIMALS = 9  # scores that agree to this many decimals differ only by rounding


class PairwiseTest(NamedTuple):
    """Wilcoxon's signed-rank test of two methods over the data sets.

    Attributes:
        wins: Number of data sets on which `first` has the higher score; likewise ties and losses.
        difference: The mean score of `first` minus that of `second`.
        p_value: The uncorrected two-sided p-value.
        p_holm: The p-value with Holm's correction for all pairs.
    """

    first: str
    second: str
    wins: int
    ties: int
    losses: int
    difference: float
    p_value: float
    p_holm: float


@dataclass
class Study:
    """A multi-dataset comparison, in which each data set counts once, by its balanced accuracy.

    Parameters:
        comparisons: Comparisons of the same methods, by the name of their data set.
    """

    comparisons: Mapping[str, Comparison]

    def __post_init__(self) -> None:
        titles = {tuple(r.method for r in run.results) for run in self.comparisons.values()}
        if len(titles) != 1:
            raise InvalidParameterError(
                "A study needs one or more comparisons, all of the same methods. "
                f"Got the methods {sorted(titles)}."
            )

    @property
    def methods(self) -> list[str]:
        """The titles of the methods."""
        return [result.method for result in next(iter(self.comparisons.values())).results]

    @cached_property
    def scores(self) -> Array:
        """The balanced accuracies, shape (n_datasets, n_methods)."""
        table = [[r.balanced_accuracy for r in run.results] for run in self.comparisons.values()]
        return np.round(table, SCORE_DECIMALS)

    @property
    def mean_ranks(self) -> Array:
        """Each method's mean rank over the data sets, where 1 is best, shape (n_methods,)."""
        return stats.rankdata(-self.scores, axis=1).mean(axis=0)

    @cached_property
    def pairs(self) -> list[PairwiseTest]:
        """The signed-rank test of each pair of methods."""
        differences = [np.round(a - b, SCORE_DECIMALS) for a, b in combinations(self.scores.T, 2)]
        p_values = list(map(_compute_wilcoxon_p_value, differences))
        corrected, pairs = apply_holm_correction(np.array(p_values)).tolist(), []
        for i, titles in enumerate(combinations(self.methods, 2)):
            wins, ties, losses = (int(np.sum(np.sign(differences[i]) == s)) for s in (1, 0, -1))
            mean = float(differences[i].mean())
            pairs.append(PairwiseTest(*titles, wins, ties, losses, mean, p_values[i], corrected[i]))
        return pairs

    @property
    def fewest_sets(self) -> int:
        """The minimum number of data sets, all won by one method, for a significant `p_holm`."""
        return int(np.log2(2 * max(len(self.pairs), 1) / SIGNIFICANCE_LEVEL)) + 1

    @property
    def cliques(self) -> list[list[str]]:
        """The maximal runs of methods, by mean rank, in which no two differ at the 5% level."""
        ranked = [self.methods[i] for i in np.argsort(self.mean_ranks, kind="stable")]
        significant = [{*pair[:2]} for pair in self.pairs if pair.p_holm < SIGNIFICANCE_LEVEL]
        cliques, last_end = [], 0
        for start in range(len(ranked)):
            end = len(ranked)
            while any(pair <= {*ranked[start:end]} for pair in significant):
                end -= 1
            if end > max(last_end, start + 1):
                cliques.append(ranked[start:end])
                last_end = end
        return cliques

    def to_dict(self) -> dict[str, Any]:
        """Return the mean ranks and the pairwise tests as a JSON-serializable dict."""
        return {
            "mean_ranks": dict(zip(self.methods, self.mean_ranks.tolist(), strict=True)),
            "pairs": [pair._asdict() for pair in self.pairs],
        }

    def to_frame(self) -> pd.DataFrame:
        """Return `scores` as a DataFrame, with a row per data set and a column per method."""
        import pandas as pd

        return pd.DataFrame(self.scores, list(self.comparisons), self.methods)

    def _repr_html_(self) -> str:
        """Render the scores as an HTML table for notebooks."""
        return self.to_frame().to_html(float_format="{:.3f}".format)


def apply_holm_correction(p_values: Array) -> Array:
    """Adjust m p-values by Holm's method: a running maximum of (m - k + 1) * the k-th smallest."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _compute_wilcoxon_p_value(differences: Array) -> float:
    """Compute the signed-rank p-value of the nonzero `differences`, or 1 for fewer than two."""
    nonzero = differences[differences != 0]
    return float(stats.wilcoxon(nonzero).pvalue) if len(nonzero) > 1 else 1.0
