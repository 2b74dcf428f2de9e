"""The results of a comparison: scores, curves and confidence intervals."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.core.arrays import Array, ArrayLike
from subspan.core.labels import encode_groups, encode_labels
from subspan.core.protocols import Transformer
from subspan.data.dataset import Dataset, format_count
from subspan.evaluation.binary import Estimate, HeldOutSamples, flatten_estimates
from subspan.evaluation.catalog import MethodsByTitle, describe_method
from subspan.evaluation.intervals import ClusteredVarianceEstimator
from subspan.evaluation.metrics import count_confusions, mean_roc, open_set_rates
from subspan.evaluation.splits import Episode, Split, batch_by_shared_fit
from subspan.evaluation.trial import FALSE_ACCEPT_RATES, FALSE_POSITIVE_RATES, SplitResult
from subspan.model_selection.significance import compute_recalls

if TYPE_CHECKING:
    import pandas as pd

type ConfidenceInterval = tuple[float, float] | None

SIGNIFICANCE_LEVEL = 0.05
_SUMMARY_FIELDS = (
    "accuracy", "std", "balanced_accuracy", "balanced_std", "auc", "log_loss", "p_value",
    "equal_error_rate", "true_accept_rate", "open_set_rate", "n_components", "seconds",
)  # fmt: skip


@dataclass
class Result:
    """One method's scores, as fractions from 0 to 1, averaged over the splits.

    Attributes:
        method: The method's title.
        trials: Its predictions and scores on each split.
        p_value: The permutation p-value of its balanced accuracy, if `permutations` was set.
        false_accept_rate: The operating point of `open_set_rate`.
        episode_batches: The indices into `trials` of each run of episodes with one training set.
    """

    method: str
    trials: list[SplitResult] = field(repr=False)
    p_value: float | None = None
    false_accept_rate: float = field(default=0.01, repr=False)
    episode_batches: list[range] = field(default_factory=list, repr=False)

    @property
    def accuracies(self) -> Array:
        """The rank-1 accuracy on each split, among the probes whose class is in the gallery."""
        return np.array([trial.cmc[0] for trial in self.trials])

    @property
    def accuracy(self) -> float:
        """The mean rank-1 accuracy over the splits."""
        return float(self.accuracies.mean())

    @property
    def std(self) -> float:
        """The standard deviation of the accuracy over the splits."""
        return _compute_std(self.accuracies)

    @cached_property
    def answers(self) -> tuple[Array, Array, Array]:
        """The predictions of all splits, as arrays of sample indices, true and predicted labels."""
        parts = ((trial.probe_indices, trial.y_true, trial.y_pred) for trial in self.trials)
        indices, y_true, y_pred = map(np.concatenate, zip(*parts, strict=True))
        return indices, y_true, y_pred

    @property
    def right(self) -> Array:
        """A boolean mask of the correct predictions in `answers`."""
        return self.answers[1] == self.answers[2]

    @cached_property
    def recalls(self) -> dict[Any, float]:
        """The recall of each class that has probes, pooled over the splits."""
        recalls = compute_recalls(self.answers[1], self.right)
        return dict(zip(np.unique(self.answers[1]).tolist(), recalls.tolist(), strict=True))

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the per-class `recalls`."""
        return _average([*self.recalls.values()])

    @property
    def balanced_accuracies(self) -> Array:
        """The balanced accuracy on each split."""
        recalls = (compute_recalls(t.y_true, t.y_pred == t.y_true) for t in self.trials)
        return np.array([values.mean() for values in recalls])

    @property
    def balanced_std(self) -> float:
        """The standard deviation of the balanced accuracy over the splits."""
        return _compute_std(self.balanced_accuracies)

    @property
    def confusion_matrix(self) -> tuple[Array, Array]:
        """The classes, and the counts by true class (rows) and predicted class (columns)."""
        classes, codes = np.unique(self.answers[1:], return_inverse=True)
        return classes, count_confusions(codes[0], codes[1], len(classes))

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve; for multiclass data, the one-vs-rest macro average."""
        return _average_non_null([area for area, _ in self._roc_curves])

    @property
    def class_roc(self) -> tuple[Array, Array]:
        """The ROC curve behind `auc`: false-positive rates, and the true-positive rate at each."""
        if curves := [curve for _, curve in self._roc_curves if curve is not None]:
            return FALSE_POSITIVE_RATES, np.mean(curves, axis=0)
        return np.zeros(0), np.zeros(0)

    @cached_property
    def _roc_curves(self) -> list[tuple[float | None, Array | None]]:
        """The AUC and ROC curve of each split; or of all probes pooled, if no split has a curve."""
        pooled = [trial.single_class_scores for trial in self.trials if trial.single_class_scores]
        if len(pooled) < len(self.trials) or len({mask.shape[1] for _, mask in pooled}) > 1:
            return [(trial.auc, trial.class_roc) for trial in self.trials]
        scores, true_mask = map(np.concatenate, zip(*pooled, strict=True))
        return [mean_roc(scores, true_mask, FALSE_POSITIVE_RATES)]

    @property
    def log_loss(self) -> float | None:
        """The mean log loss, or None unless the method is a classifier with `predict_proba`."""
        return _average_non_null([trial.log_loss for trial in self.trials])

    @property
    def chosen(self) -> list[dict[str, Any]]:
        """The best parameters on each split, for a grid or a search; otherwise empty."""
        return [trial.best_params for trial in self.trials if trial.best_params]

    @property
    def cmc(self) -> Array:
        """The cumulative match characteristic, where entry k - 1 is the rank-k accuracy."""
        length = min(len(trial.cmc) for trial in self.trials)
        return np.mean([trial.cmc[:length] for trial in self.trials], axis=0)

    def get_rank_accuracy(self, k: int) -> float:
        """Return the fraction of probes whose true class is among the top `k`."""
        return _average([trial.cmc[:k][-1] for trial in self.trials])

    @property
    def roc(self) -> tuple[Array, Array]:
        """The verification ROC curve: false-accept rates, and the true-accept rate at each."""
        return FALSE_ACCEPT_RATES, np.mean([trial.roc[1:] for trial in self.trials], axis=0)

    @property
    def true_accept_rate(self) -> float:
        """The true-accept rate at the comparison's `false_accept_rate`."""
        return _average([trial.roc[0] for trial in self.trials])

    @property
    def equal_error_rate(self) -> float:
        """The error rate at which the false-accept and false-reject rates are equal."""
        return _average([trial.equal_error_rate for trial in self.trials])

    @property
    def open_set_rate(self) -> float | None:
        """The open-set identification rate at `false_accept_rate`, or None without impostors.

        If that is below one in `n_impostor_probes`, episodes give None, and other splits give the
        rate at which no impostor is accepted.
        """
        rate = self.false_accept_rate
        if not self._open_set_costs or (self.episode_batches and not self.can_resolve(rate)):
            return None
        return float(self._compute_open_set_rates(np.array([rate]))[0])

    @property
    def open_set_curve(self) -> tuple[Array, Array]:
        """Resolvable false-accept rates, and the identification rate (DIR) at each, if any."""
        rates = np.array(list(filter(self.can_resolve, FALSE_ACCEPT_RATES)))
        return rates, self._compute_open_set_rates(rates) if len(rates) else np.zeros(0)

    @property
    def n_impostor_probes(self) -> int:
        """The smallest number of impostor probes on which an open-set threshold is set, or 0."""
        return min((len(impostors) for _, _, impostors in self._open_set_costs), default=0)

    def can_resolve(self, false_accept_rate: float) -> bool:
        """Return whether `false_accept_rate` is at least one in `n_impostor_probes`."""
        return bool(false_accept_rate * self.n_impostor_probes + 1e-9 >= 1)

    @cached_property
    def _open_set_costs(self) -> list[tuple[Array, ...]]:
        """The `open_set_costs` of each split, pooled over the episodes of each training set."""
        pooled = {index for batch in self.episode_batches for index in batch}
        singles = [[index] for index in range(len(self.trials)) if index not in pooled]
        costs = []
        for batch in [*self.episode_batches, *singles]:
            if parts := list(filter(None, (self.trials[i].open_set_costs for i in batch))):
                costs.append(tuple(map(np.concatenate, zip(*parts, strict=True))))
        return costs

    def _compute_open_set_rates(self, false_accept_rates: Array) -> Array:
        """Compute the DIR at each of `false_accept_rates`, averaged over `_open_set_costs`."""
        curves = [
            open_set_rates(known, correct, impostors, false_accept_rates)
            for known, correct, impostors in self._open_set_costs
        ]
        return np.mean(curves, axis=0)

    @property
    def by_dimension(self) -> tuple[Array, Array]:
        """Dimensions, and the accuracy at each. A split with fewer repeats its last accuracy."""
        sweeps = [trial.dimension_scores for trial in self.trials if trial.dimension_scores]
        sizes = np.unique([size for sweep in sweeps for size in sweep]).astype(int)
        curves = [np.interp(sizes, [*sweep], [*sweep.values()]) for sweep in sweeps]
        return sizes, np.mean(curves, axis=0) if curves else np.zeros(0)

    @property
    def n_components(self) -> int | None:
        """The rounded mean output dimension of a projection, or None for a classifier."""
        mean = _average_non_null([trial.n_components for trial in self.trials])
        return None if mean is None else round(mean)

    @property
    def fit_seconds(self) -> float:
        """The mean time to tune and fit on one split."""
        return _average([trial.fit_seconds for trial in self.trials])

    @property
    def seconds(self) -> float:
        """The mean time to tune, fit and predict on one split."""
        return _average([trial.total_seconds for trial in self.trials])

    def confusions(self, y: Array, most: int = 8) -> list[tuple[int, int, int]]:
        """Return an example of each of the most frequently confused pairs of classes.

        Parameters:
            y: The labels of all samples, shape (n_samples,).
            most: Maximum number of pairs.

        Returns:
            Tuples of a misclassified probe's index, the index of a gallery sample of the predicted
            class, and the number of such errors.
        """
        errors = np.concatenate([trial.error_pairs for trial in self.trials])
        pairs = list(map(tuple, y[errors].tolist()))
        examples = dict(zip(pairs, errors.tolist(), strict=True))
        return [(examples[p][0], examples[p][1], n) for p, n in Counter(pairs).most_common(most)]

    def hardest_rows(self, most: int = 10) -> list[tuple[int, int, int, Any]]:
        """Return the samples with the highest error rates over the splits.

        Parameters:
            most: Maximum number of samples.

        Returns:
            Tuples of a sample's index, its number of errors, its number of predictions, and its
            most frequent incorrect label.
        """
        (indices, _, y_pred), is_error = self.answers, ~self.right
        n_tests, n_errors = np.bincount(indices), np.bincount(indices, is_error).astype(int)
        order, samples = np.lexsort([-n_errors, -n_errors / np.maximum(n_tests, 1)])[:most], []
        for index in order[n_errors[order] > 0].tolist():
            label = Counter(y_pred[is_error & (indices == index)].tolist()).most_common(1)[0][0]
            samples.append((index, int(n_errors[index]), int(n_tests[index]), label))
        return samples

    def to_dict(self) -> dict[str, Any]:
        """Return the scores and curves as a JSON-serializable dict."""
        (far, tar), (sizes, scores) = self.roc, self.by_dimension
        open_set_far, open_set_dir = (rates.tolist() for rates in self.open_set_curve)
        return {name: getattr(self, name) for name in ("method", *_SUMMARY_FIELDS)} | {
            "accuracies": self.accuracies.tolist(),
            "recalls": {str(label): recall for label, recall in self.recalls.items()},
            "chosen": [{k: _to_json_value(v) for k, v in params.items()} for params in self.chosen],
            "cmc": self.cmc[:100].tolist(),
            "roc": {"false_accept_rate": far.tolist(), "true_accept_rate": tar.tolist()},
            "open_set": {"false_accept_rate": open_set_far, "identification_rate": open_set_dir},
            "by_dimension": {"dimension": sizes.tolist(), "accuracy": scores.tolist()},
        }


@dataclass
class Comparison:
    """The results of `compare`. `comparison["lmts"]` returns one method's `Result` by its title.

    It displays as a table in a notebook, and `subspan.write_report` writes it to files.

    Attributes:
        results: A result for each method, in input order.
        splits: The splits that all methods were evaluated on.
        settings: The size of the data and the options, for reports.
        notes: Warnings about the splits.
        data: All samples after `prepare`, with their labels and groups.
        methods: The unfitted estimators by title, where None is "raw".
        prepare: The unfitted preprocessing transformer, if any.
    """

    results: list[Result]
    splits: list[Split] = field(repr=False)
    settings: dict[str, Any]
    notes: list[str]
    data: Dataset = field(repr=False)
    methods: MethodsByTitle = field(repr=False)
    prepare: Transformer | None = field(default=None, repr=False)

    def __getitem__(self, method: str) -> Result:
        return {result.method: result for result in self.results}[method]

    @property
    def best(self) -> Result:
        """The result with the highest accuracy."""
        return max(self.results, key=lambda result: result.accuracy)

    @property
    def chance_accuracy(self) -> float:
        """The accuracy of always predicting the gallery class that has the most probes overall."""
        counts = Counter(self.results[0].answers[1].tolist())
        majority = [max(classes, key=counts.__getitem__) for classes in self._tested_classes]
        pairs = zip(self.results[0].trials, majority, strict=True)
        return _average([np.mean(trial.y_true == label) for trial, label in pairs])

    @property
    def chance_balanced_accuracy(self) -> float:
        """The balanced accuracy of guessing among the gallery classes that have probes."""
        return _average([1 / len(classes) for classes in self._tested_classes])

    @cached_property
    def _tested_classes(self) -> list[list[Any]]:
        """For each split, the gallery classes that have probes in any split."""
        y, tested = np.asarray(self.data.y), np.unique(self.results[0].answers[1])
        return [np.intersect1d(y[split.gallery], tested).tolist() for split in self.splits]

    @cached_property
    def stranger_counts(self) -> Array:
        """The number of impostor classes in each split: those with probes but no gallery sample."""
        y = np.asarray(self.data.y)
        return np.array([len(np.setdiff1d(y[s.probe], y[s.gallery])) for s in self.splits])

    @property
    def is_episodic(self) -> bool:
        """Whether all splits are few-shot episodes with one training set, and so with one fit."""
        return isinstance(self.splits[0], Episode) and len(batch_by_shared_fit(self.splits)) == 1

    @property
    def tests_other_people(self) -> bool:
        """Whether the first split is class-disjoint: no probe's class is in the training set."""
        y, split = np.asarray(self.data.y), self.splits[0]
        return not np.isin(y[split.probe], y[split.train]).any()

    @cached_property
    def shared_training_indices(self) -> Array | None:
        """The training samples, if all splits have the same ones, as with a separate test set."""
        train = self.splits[0].train
        return train if all(np.array_equal(train, split.train) for split in self.splits) else None

    @cached_property
    def is_binary(self) -> bool:
        """Whether there are two classes, and both have probes."""
        first = self.results[0]
        has_scores = all(trial.positive_scores is not None for trial in first.trials)
        return has_scores and self.settings["classes"] == len(first.recalls) == 2

    @property
    def positive_class(self) -> Any:
        """The `positive` class of two; by default the second in sorted order."""
        return self.settings.get("positive", np.unique(np.asarray(self.data.y)).tolist()[-1])

    @property
    def beats_chance(self) -> bool:
        """Whether any balanced accuracy, or any AUC of two classes, is clearly above chance."""
        return self.accuracy_beats_chance or self._auc_beats_chance

    @cached_property
    def _auc_beats_chance(self) -> bool:
        """Whether any AUC of two classes is significantly above 0.5, Bonferroni-corrected."""
        level = 1 - SIGNIFICANCE_LEVEL / len(self.results)
        areas = [result.auc for result in self.results if result.auc and self.is_binary]
        return any(self._probes.compute_auc_interval(area, level).low > 0.5 for area in areas)

    @cached_property
    def accuracy_beats_chance(self) -> bool:
        """Whether any balanced accuracy is significantly above chance, Bonferroni-corrected."""
        alpha = SIGNIFICANCE_LEVEL / len(self.results)
        intervals = (self.interval(m, balanced=True, level=1 - alpha) for m in self.methods)
        is_above = any(bounds and bounds[0] > self.chance_balanced_accuracy for bounds in intervals)
        return is_above or any(r.p_value is not None and r.p_value < alpha for r in self.results)

    def interval(
        self, method: str, *, balanced: bool = False, level: float = 0.95
    ) -> ConfidenceInterval:
        """Compute a confidence interval for a method's accuracy on new data of this kind and size.

        Parameters:
            method: The method's title.
            balanced: Use the balanced accuracy.
            level: Confidence level.

        Returns:
            The lower and upper bounds, or None if only one specimen was tested.
        """
        scores = 1.0 * self[method].right
        _, bounds = self._variance_estimator.estimate_mean(scores, balanced, level)
        return _clip_interval(bounds, 0.0)

    def estimate_diagnostic_scores(self, method: str) -> dict[str, Estimate]:
        """Estimate a method's scores as a diagnostic test, each with a 95% confidence interval.

        Parameters:
            method: The method's title.

        Returns:
            Tuples (value, low, high) by name: "auc" if there are two classes, and "sensitivity"
            and "specificity" if `compare` also got `positive`.
        """
        if not self.is_binary or (auc := self[method].auc) is None:
            return {}
        estimates = {"auc": self._probes.compute_auc_interval(auc)}
        if "positive" in self.settings:
            predictions = self.predict_positive(method).astype(int)
            estimates["sensitivity"] = self._probes.estimate_recall(predictions, 1)
            estimates["specificity"] = self._probes.estimate_recall(predictions, 0)
        return estimates

    def predict_positive(self, method: str) -> Array:
        """Return whether each of a method's `answers` is positive, at any selected threshold."""
        return np.concatenate(
            [
                trial.y_pred == self.positive_class
                if trial.threshold is None
                else np.asarray(trial.positive_scores) >= trial.threshold
                for trial in self[method].trials
            ]
        )

    def difference(
        self, first: str, second: str, *, balanced: bool = False
    ) -> tuple[float, ConfidenceInterval]:
        """Compute the difference in accuracy between two methods, with a paired 95% interval.

        Parameters:
            first: A method's title.
            second: The title of the method whose accuracy is subtracted.
            balanced: Use the balanced accuracy.

        Returns:
            The difference, and its bounds or None if only one specimen was tested.
        """
        differences = 1.0 * self[first].right - self[second].right
        mean, bounds = self._variance_estimator.estimate_mean(differences, balanced)
        return mean, _clip_interval(bounds, -1.0)

    def to_dict(self) -> dict[str, Any]:
        """Return the results, chance levels and paired differences as a JSON-serializable dict."""
        keys = (
            "first",
            "second",
            "difference",
            "interval",
            "balanced_difference",
            "balanced_interval",
        )
        differences = [
            (*pair, *self.difference(*pair), *self.difference(*pair, balanced=True))
            for pair in combinations(self.methods, 2)
        ]
        return {
            "results": [
                r.to_dict()
                | {"balanced_interval": self.interval(r.method, balanced=True)}
                | flatten_estimates(self.estimate_diagnostic_scores(r.method))
                for r in self.results
            ],
            "chance_accuracy": self.chance_accuracy,
            "chance_balanced_accuracy": self.chance_balanced_accuracy,
            "beats_chance": self.beats_chance,
            "differences": [dict(zip(keys, row, strict=True)) for row in differences],
            "settings": self.settings,
            "notes": self.notes,
        }

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame with a row per method, and a column per score that any method has."""
        import pandas as pd

        rows = [[getattr(result, name) for name in _SUMMARY_FIELDS] for result in self.results]
        index = pd.Index(self.methods, name="method")
        frame = pd.DataFrame(rows, index, _SUMMARY_FIELDS, float).dropna(axis=1, how="all")
        strangers = int(self.stranger_counts.max())
        return frame.assign(strangers=strangers) if strangers else frame

    def _repr_html_(self) -> str:
        """Render the scores and the chance levels as HTML for notebooks."""
        return self.to_frame().to_html(float_format="{:.3f}".format, na_rep="") + (
            f"<p>Chance gives an accuracy of {self.chance_accuracy:.3f}, and a balanced accuracy "
            f"of {self.chance_balanced_accuracy:.3f}.</p>"
        )

    @cached_property
    def _specimens(self) -> Array:
        """The group code, or else the sample index, of each prediction in `answers`."""
        indices = self.results[0].answers[0]
        groups = encode_groups(self.data.groups, self.data.X.shape[0])
        return indices if groups is None else groups[indices]

    @cached_property
    def _probes(self) -> HeldOutSamples:
        """The probes of all splits, with the class code 1 for the positive class."""
        labels = (self.results[0].answers[1] == self.positive_class).astype(int)
        return HeldOutSamples(labels, self._specimens, self.shared_training_indices is None)

    @cached_property
    def _variance_estimator(self) -> ClusteredVarianceEstimator:
        """The estimator of confidence intervals, with predictions clustered by group or sample."""
        codes = encode_labels(self.results[0].answers[1])[1]
        clusters = codes if self.tests_other_people else self._specimens  # the sampling units
        sizes = [len(trial.probe_indices) for trial in self.results[0].trials]
        split_indices = np.repeat(np.arange(len(sizes)), sizes)
        ratio = float(np.mean([len(s.train_and_gallery) / len(s.probe) for s in self.splits]))
        if self.is_episodic:  # the interval is for the one fit, so no training set adds variance
            ratio = np.inf
        return ClusteredVarianceEstimator(split_indices, codes, clusters, ratio)


def format_count_range(counts: ArrayLike, noun: str) -> str:
    """Format the splits' counts with their noun: "1 probe", or "30 to 46 probes" if they vary."""
    low, high = int(np.min(counts)), int(np.max(counts))
    maximum = format_count(high, noun)
    return f"{low:,} to {maximum}" if low < high else maximum


def _clip_interval(interval: ConfidenceInterval, minimum: float) -> ConfidenceInterval:
    """Clip `interval` to the range from `minimum` to 1, passing None through."""
    return interval and (max(interval[0], minimum), min(interval[1], 1.0))


def _to_json_value(value: object) -> object:
    """Convert a parameter value to a JSON scalar, using the repr for any other object."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else describe_method(value)


def _average(values: list[Any]) -> float:
    """Return the mean of `values` as a Python float."""
    return float(np.mean(values))


def _average_non_null(values: list[Any]) -> float | None:
    """Return the mean of the values that are not None, or None if there are none."""
    values = [value for value in values if value is not None]
    return _average(values) if values else None


def _compute_std(scores: Array) -> float:
    """Compute the sample standard deviation (ddof=1), or 0 for a single score."""
    return float(scores.std(ddof=1)) if len(scores) > 1 else 0.0
