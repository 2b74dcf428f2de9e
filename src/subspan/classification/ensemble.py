"""Fitting every base learner of `AutoClassifier`, to each fold and then to all samples."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np

from subspan.classification.base_learners import encode_targets
from subspan.classification.fitted_view import FittedView, compute_novelty_distances
from subspan.classification.stacking import StackingWeights
from subspan.classification.training_data import TrainingData
from subspan.classification.views import MAIN_VIEW, VIEWS, get_view_names
from subspan.core.arrays import Array, compute_squared_norms
from subspan.model_selection.splitter import Fold
from subspan.utils import memory, threads

MAX_PARALLEL_VIEW_SAMPLES = 1000
BYTES_PER_SCORE = 120  # per sample, class and view, over all learners, ridges and copies

type LearnerKey = tuple[str, str]  # the view name and the kind of a base learner
type RidgeIndices = dict[LearnerKey, int]  # indices into LINEAR_RIDGES or KERNEL_RIDGES


class CrossValidationResult(NamedTuple):
    """The out-of-fold results of all base learners.

    Attributes:
        indices: The indices of the tested samples, fold by fold.
        scores: Class scores at the selected ridges, shape (n_learners, n_tested, n_classes).
        ridge_indices: The selected ridge of each learner, in the order of `scores`.
        log_distances: From `compute_novelty_distances`, shape (n_tested, 2).
        importances: Feature importances, shape (n_folds, n_features).
        last_fold_views: The views of the last fold, with each learner at its selected ridge.
    """

    indices: Array
    scores: Array
    ridge_indices: RidgeIndices
    log_distances: Array
    importances: Array
    last_fold_views: list[FittedView]


@dataclass(frozen=True, eq=False)
class Ensemble(TrainingData):
    """The base learners of several views of the training data.

    Attributes:
        view_names: The keys of `VIEWS` to fit, starting with `MAIN_VIEW`.
    """

    view_names: list[str] = field(kw_only=True)

    @staticmethod
    def from_data(data: TrainingData) -> Ensemble:
        """Create an ensemble of all the views that apply to the features of `data`."""
        values = (getattr(data, attribute.name) for attribute in fields(data))
        return Ensemble(*values, view_names=get_view_names(data.shape))

    def cross_validate(
        self, folds: list[Fold], ridges: RidgeIndices | None = None
    ) -> CrossValidationResult:
        """Fit every base learner to each fold, and score the fold's test samples.

        By default, each learner gets the ridge with the lowest out-of-fold squared error.
        """
        indices = np.concatenate([fold.test for fold in folds])
        n, c = len(indices), len(self.log_priors)
        memory.check_available_memory(
            BYTES_PER_SCORE * len(self.view_names) * n * c,
            f"Scoring {n:,} out-of-fold samples against {c:,} classes",
            "Use fewer classes at a time.",
        )
        targets = encode_targets(self.labels[indices], self.labels, self.sample_weights)
        weights = self.sample_weights[indices]

        def cross_validate_view(name: str) -> CrossValidationResult:
            """Cross-validate the base learners of the view `name`."""
            kinds, fits, distances = VIEWS[name].learner_kinds, [], []
            paths: dict[str, list[Array]] = {kind: [] for kind in kinds}
            for view, training, gram in self.iter_view_folds(name, folds):
                learners = {kind: training.fit_learners(kind) for kind in kinds}
                fits.append((view, learners))
                for kind, path in learners.items():
                    paths[kind].append(np.array([m.compute_scores(gram) for m in path], np.float32))
                if name == MAIN_VIEW:
                    distances.append(compute_novelty_distances(gram, paths["nearest"][-1][0]))
                else:
                    del fits[:-1]

            scores, selected = [], {}
            for kind, parts in paths.items():
                joined = np.concatenate(parts, axis=1)
                errors = [compute_squared_norms(values - targets) @ weights for values in joined]
                selected[name, kind] = ridges[name, kind] if ridges else int(np.argmin(errors))
                scores.append(joined[selected[name, kind]])
            views = [
                replace(view, learners={k: learners[k][selected[name, k]] for k in kinds})
                for view, learners in fits
            ]
            importances = [view.compute_importances() for view in views if name == MAIN_VIEW]
            log_distances = np.concatenate(distances) if distances else np.zeros((n, 0))
            return CrossValidationResult(
                indices,
                np.array(scores),
                selected,
                log_distances,
                np.array(importances),
                views[-1:],
            )

        results = self._map_views(cross_validate_view, self.view_names)
        return results[0]._replace(  # which is the main view's
            scores=np.concatenate([result.scores for result in results], dtype=np.float64),
            ridge_indices={k: i for result in results for k, i in result.ridge_indices.items()},
            last_fold_views=[result.last_fold_views[0] for result in results],
        )

    def fit_stacking(self, scores: Array, indices: Array) -> StackingWeights:
        """Fit the stacking weights to the out-of-fold `scores` of the samples at `indices`."""
        labels, weights = self.labels[indices], self.sample_weights[indices]
        return StackingWeights.from_scores(scores, labels, self.log_priors, weights)

    def fit(self, ridges: RidgeIndices) -> list[FittedView]:
        """Fit the base learners that `ridges` lists to all samples, and return their views."""

        def fit_view(name: str) -> FittedView:
            """Fit the listed base learners of the view `name`."""
            view, training = self.build_view(name)
            kinds = [kind for view_name, kind in ridges if view_name == name]
            learners = {kind: training.fit_learners(kind, ridges[name, kind])[0] for kind in kinds}
            return replace(view, learners=learners)

        return self._map_views(fit_view, list(dict.fromkeys(name for name, _ in ridges)))

    def _map_views[T](self, function: Callable[[str], T], names: list[str]) -> list[T]:
        """Apply `function` to each view; on threads if the matrices are too small for BLAS's."""
        if len(self.labels) <= MAX_PARALLEL_VIEW_SAMPLES:
            return threads.parallel_map(function, names)
        return list(map(function, names))
