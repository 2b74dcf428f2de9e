"""The state of a fitted recognizer: its samples, scorers and thresholds."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from subspan.core.arrays import Array, subsample_evenly
from subspan.core.protocols import Transformer
from subspan.data.dataset import Progress
from subspan.exceptions import InputError
from subspan.faces.calibration import (
    FALSE_ACCEPT_RATES,
    Z_SCORE_GRID,
    ImpostorDistribution,
    ImpostorPrior,
    ImpostorStatistics,
    Thresholds,
    apply_fisher_z,
    compute_thresholds,
    count_z_scores,
    predict_mean_std,
)
from subspan.faces.cross_validation import (
    MIN_IDENTITIES,
    GalleryFeatures,
    cross_validate_impostors,
    cross_validate_z_scores,
    fit_fusion_weights,
)
from subspan.faces.features.extractor import FaceProjection, FeatureExtractor
from subspan.faces.gallery_samples import GallerySamples
from subspan.faces.nuisance import compute_nuisance_offsets
from subspan.faces.scorer import NETWORK_PAIR_PRIOR, Scorer
from subspan.faces.shading import compute_shading_offsets, estimate_ordinary_offset
from subspan.faces.templates import Templates, compute_pair_scores

MIN_CV_IDENTITIES = 3  # one to hold out, and two to fit a projection
EXEMPLAR_MARGIN = 1  # in z-score: about 8 standard deviations, which only a near copy exceeds
# Of the samples that are added at once, those that are scored as impostors, and in pairs; and the
# number of earlier samples that they are paired with.
MAX_IMPOSTOR_PROBES, MAX_PAIRED_SAMPLES, PAIR_COHORT_SIZE = 2000, 300, 8
RECOUNT_GROWTH = 1.25  # of the gallery between recounts, whose mean cost is thus constant

_UNCALIBRATED = Thresholds(FALSE_ACCEPT_RATES, np.empty(0), np.empty(0))


@dataclass(frozen=True)
class FaceGallery:
    """Samples, scorers and thresholds. It is immutable, so a failed update changes nothing.

    An identity's score is the tanh of the weighted mean of the scorers' z-scores against its
    templates. A template is an average, which an unusual face can miss. So the z-score against any
    of the identity's own samples, less a margin, is taken instead if it is higher.

    Attributes:
        faces: The stored samples.
        scorers: One for the thumbnails or the user's embeddings, and then any for the network.
        exemplars: Each sample's embedding by the last scorer, shape (n_samples, n_dimensions).
        held_out: Impostor z-scores, from cross-validation over the trained identities.
        histograms: The impostor z-scores that need no cross-validation, because no projection was
            fitted to their identities: against templates, and of pairs. Shape (2, n_bins).
        thresholds: Score thresholds by false-accept rate.
        is_calibrated: Whether there are enough identities to outweigh the prior in the thresholds.
        is_legacy: Whether it is unchanged from a file of format 1 or 2, and so scores as those
            releases did. It then has no exemplars and no histograms.
        out_of_fold_scores: The result of `cross_validate_scores`, if `keep_scores` was set.
            It is neither saved nor passed on to an updated gallery.
    """

    faces: GallerySamples
    scorers: tuple[Scorer, ...]
    exemplars: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))
    held_out: ImpostorStatistics = field(default_factory=ImpostorStatistics)
    histograms: Array = field(default_factory=lambda: np.zeros((2, len(Z_SCORE_GRID)), int))
    thresholds: Thresholds = _UNCALIBRATED
    is_calibrated: bool = False
    is_legacy: bool = False
    out_of_fold_scores: Array | None = None

    @staticmethod
    def from_training_faces(
        extractors: Sequence[FeatureExtractor],
        method: Transformer | None,
        faces: GallerySamples,
        progress: Progress,
        keep_scores: bool = False,
    ) -> FaceGallery:
        """Fit a scorer for each extractor, and calibrate the thresholds by cross-validation.

        `keep_scores` also sets `out_of_fold_scores`, from the features that the fit extracts,
        unless `method` cannot be fitted to a fold.
        """
        faces, y = faces._replace(trained_mask=np.ones(len(faces.labels), bool)), faces.identities
        is_fused = len(extractors) > 1
        if not len(y):
            weights = fit_fusion_weights(y, *np.empty((2, 0, 1))) if is_fused else [1.0]
            empty = FaceProjection(), Templates.from_blocks([])
            scorers = [Scorer(e, *empty, w) for e, w in zip(extractors, weights, strict=True)]
            return FaceGallery(faces, tuple(scorers))._calibrate(method, 0)
        parts = [GalleryFeatures.from_samples(faces, e, method) for e in extractors]
        z_scores = [cross_validate_z_scores(part, progress) for part in parts if is_fused]
        if keep_scores and not is_fused:
            with suppress(InputError):  # training needs no fold; `cross_validate_scores` raises it
                z_scores = [cross_validate_z_scores(parts[0], progress)]
        weights = fit_fusion_weights(y, *z_scores) if is_fused else [1.0]
        scorers = list(map(_fit_scorer, parts, weights, strict=True))
        n_identities, held_out = int(y.max()) + 1, ImpostorStatistics()
        if parts[0].can_fit and n_identities >= MIN_CV_IDENTITIES:
            results = [cross_validate_impostors(part, progress) for part in parts]
            prior = _compute_fused_prior(scorers, n_identities, method)
            kinds = zip(*(scores for scores, _ in results), strict=True)
            trained, enrolled, pairs = (count_z_scores(_fuse_z_scores(scorers, z)) for z in kinds)
            fit = ImpostorDistribution.from_histogram
            held_out = ImpostorStatistics(
                fit(trained, n_identities, prior, n_identities),
                fit(enrolled, n_identities, prior, n_identities),
                None if is_fused else fit(pairs, n_identities, prior),
            )
            if not is_fused:
                scorers = [_add_typical_distance(scorers[0], parts[0], results[0][1])]
        exemplars = scorers[-1].projection.embed_features(parts[-1].references)[:, 0]
        gallery = FaceGallery(faces, tuple(scorers), exemplars, held_out)._calibrate(method, 0)
        scores = np.tanh(_fuse_z_scores(scorers, z_scores)) if keep_scores and z_scores else None
        return replace(gallery, out_of_fold_scores=scores)

    def add_faces(self, new_faces: GallerySamples, method: Transformer | None) -> FaceGallery:
        """Return a gallery with `new_faces` added, keeping the projections that `method` fitted.

        Only the samples of the new faces' identities are embedded. A template that spans more lets
        impostors score higher. So as templates grow, the impostor scores are counted again.
        """
        faces, n_old = self.faces.append_samples(new_faces), len(self.labels)
        if self.is_legacy:
            return self.replace_faces(faces, method)
        if not len(new_faces.labels):
            return self
        y, scorers = faces.identities, []
        changed = np.isin(y, y[n_old:])
        for scorer in self.scorers:
            references = scorer.embed_references(faces.get_inputs_for(scorer.extractor)[changed])
            templates = Templates.from_embeddings(references, y[changed], scorer.extractor.config)
            blocks = _map_blocks(y[:n_old], scorer.templates) | _map_blocks(y[changed], templates)
            templates = Templates.from_blocks([blocks[code] for code in sorted(blocks)])
            scorers.append(replace(scorer, templates=templates))
        added = references[n_old - len(y) :, 0]
        exemplars = np.concatenate([self.exemplars.reshape(n_old, added.shape[1]), added])
        gallery = FaceGallery(faces, tuple(scorers), exemplars, self.held_out, self.histograms)
        has_grown = (np.bincount(y)[y[~faces.trained_mask]] > 1).any()
        steps = np.log([max(n_old, 1), len(y)]) // np.log(RECOUNT_GROWTH)
        if has_grown and steps[0] < steps[1]:
            return replace(gallery, histograms=0 * self.histograms)._calibrate(method, 0)
        return gallery._calibrate(method, n_old)

    def replace_faces(self, faces: GallerySamples, method: Transformer | None) -> FaceGallery:
        """Return a gallery of `faces` that keeps only the projections and `held_out`."""
        scorers = tuple(replace(s, templates=Templates.from_blocks([])) for s in self.scorers)
        held_out = self.held_out._replace(pairs=None) if self.has_network else self.held_out
        empty = FaceGallery(faces.select_samples(np.s_[:0]), scorers, held_out=held_out)
        return empty.add_faces(faces, method) if len(faces.labels) else empty._calibrate(method, 0)

    def rename_identity(self, mask: Array, label: object) -> FaceGallery:
        """Return a gallery in which the identity that `mask` selects has the unused `label`."""
        faces = self.faces.relabel_samples(mask, label)
        old_codes = self.faces.identities[np.unique(faces.identities, return_index=True)[1]]
        scorers = []
        for scorer in self.scorers:
            blocks = scorer.templates.get_blocks()
            templates = Templates.from_blocks([blocks[code] for code in old_codes])
            scorers.append(replace(scorer, templates=templates))
        return replace(self, faces=faces, scorers=tuple(scorers), out_of_fold_scores=None)

    @property
    def extractor(self) -> FeatureExtractor:
        """The feature extractor of the first scorer."""
        return self.scorers[0].extractor

    @property
    def projection(self) -> FaceProjection:
        """The projection of the first scorer."""
        return self.scorers[0].projection

    @property
    def templates(self) -> Templates:
        """The templates of the first scorer."""
        return self.scorers[0].templates

    @property
    def has_network(self) -> bool:
        """Whether a scorer uses the pretrained network's embeddings."""
        return self.scorers[-1].extractor.uses_network

    @property
    def labels(self) -> Array:
        """The identity label of each sample."""
        return self.faces.labels

    @property
    def embedding_size(self) -> int | None:
        """The length of the user's embeddings; None if the samples are images, or there is none."""
        has_size = self.extractor.precomputed and len(self.labels)
        return self.faces.samples.shape[1] if has_size else None

    def score_faces(self, samples: Array, embeddings: Array) -> Array:
        """Score each face against each identity, shape (n_faces, n_identities)."""
        if not (len(samples) and len(self.labels)):
            return np.empty((len(samples), len(self.templates.sizes)))
        probes = [
            s.embed_probes(embeddings if s.extractor.uses_network else samples)
            for s in self.scorers
        ]
        scores = (s.templates.score_probes(p) for s, p in zip(self.scorers, probes, strict=True))
        z_scores = _fuse_z_scores(self.scorers, map(apply_fisher_z, scores))
        if not self.is_legacy:
            # In d dimensions, the odds of a chance match fall as exp(-(d - 1) z), for each sample.
            n, d = self.exemplars.shape
            margin = EXEMPLAR_MARGIN + np.log(n) / max(d - 1, 1)
            cosines = compute_pair_scores(self.exemplars[:, None], probes[-1][:, :1])
            np.maximum.at(z_scores.T, self.faces.identities, apply_fisher_z(cosines) - margin)
        return np.tanh(z_scores)

    def score_pairs(self, samples: Array, embeddings: Array) -> Array:
        """Compute the verification score of each pair of faces, shape (n_faces, n_faces).

        The network's embeddings are compared as they are, since a projection that suits the
        gallery's people would make any two strangers alike.
        """
        if self.has_network and not self.is_legacy:
            z_scores = apply_fisher_z(embeddings @ embeddings.T)
            return np.tanh(z_scores - compute_nuisance_offsets(samples, embeddings))
        z = map(Scorer.compute_pair_z_scores, self.scorers, (samples, embeddings), strict=False)
        z_scores = _fuse_z_scores(self.scorers, z)
        if not (self.is_legacy or self.extractor.precomputed):
            z_scores -= (compute_shading_offsets(samples) - self._ordinary_shading_offset).clip(0)
        return np.tanh(z_scores)

    def cross_validate_scores(self, method: Transformer | None, progress: Progress) -> Array:
        """Return the stored samples' out-of-fold scores, shape (n_evaluable, n_identities)."""
        if self.out_of_fold_scores is not None:
            return self.out_of_fold_scores
        parts = (
            GalleryFeatures.from_samples(self.faces, s.extractor, method) for s in self.scorers
        )
        z_scores = (cross_validate_z_scores(part, progress) for part in parts)
        return np.tanh(_fuse_z_scores(self.scorers, z_scores))

    @cached_property
    def _ordinary_shading_offset(self) -> float:
        """The shading offset that the impostor scores behind the threshold already include."""
        mask = self.faces.trained_mask & self.projection.is_fitted
        return estimate_ordinary_offset(self.faces.samples[mask], self.faces.identities[mask])

    def _calibrate(self, method: object, n_counted: int) -> FaceGallery:
        """Count the impostor scores of all samples after the first `n_counted`, and set thresholds.

        A sample that a projection was fitted to scores lower than an impostor would, so `held_out`
        stands in for it. An identity with any other sample counts as enrolled.
        """
        y, is_trained = self.faces.identities, self.faces.trained_mask & self.projection.is_fitted
        paired = ~np.isin(y, y[is_trained]) | self.has_network
        n_enrolled, n_paired = (len(np.unique(y[mask])) for mask in (~is_trained, paired))
        n_trained = len(self.templates.sizes) - n_enrolled
        counts = (
            self._count_probes(y, ~is_trained, n_counted),
            self._count_pairs(y, paired, n_counted),
        )
        histograms, held_out = self.histograms + counts, self.held_out

        prior = _compute_fused_prior(self.scorers, len(np.unique(y[is_trained])), method)
        observed = ImpostorDistribution.from_histogram(histograms[0], n_enrolled, prior, n_enrolled)
        trained = n_trained, predict_mean_std(prior, held_out.trained)
        estimates = [predict_mean_std(prior, held_out.enrolled or held_out.trained, observed)]
        if np.isin(y[~is_trained], y[is_trained]).any():
            # A trained template has grown, so impostors score at least as high as they did.
            estimates += [trained[1], predict_mean_std(prior, observed or held_out.trained)]
        n_cohort = n_enrolled if len(y) else 1
        identification = np.max([compute_thresholds(trained, (n_cohort, e)) for e in estimates], 0)
        prior = NETWORK_PAIR_PRIOR if self.has_network else prior
        observed = ImpostorDistribution.from_histogram(histograms[1], n_paired, prior)
        verification = compute_thresholds(
            (1 - prior.foreign_fraction, predict_mean_std(prior, held_out.pairs, observed)),
            (prior.foreign_fraction, predict_mean_std(prior)),
        )
        return replace(
            self,
            histograms=histograms,
            thresholds=Thresholds(FALSE_ACCEPT_RATES, identification, verification),
            is_calibrated=n_trained + n_enrolled >= MIN_IDENTITIES,
        )

    def _count_probes(self, y: Array, mask: Array, start: int) -> Array:
        """Count the z-scores of `mask`'s samples from `start` against its other identities `y`."""
        indices = subsample_evenly(start + np.flatnonzero(mask[start:]), MAX_IMPOSTOR_PROBES)
        codes, probes = np.unique(y[mask]), self.faces.select_samples(indices)
        scores = self.score_faces(probes.samples, probes.embeddings)[:, codes]
        return count_z_scores(apply_fisher_z(scores[codes != y[indices, None]]))

    def _count_pairs(self, y: Array, mask: Array, start: int) -> Array:
        """Count the impostor pair z-scores of `mask`'s samples from `start`, and of a cohort."""
        added = subsample_evenly(start + np.flatnonzero(mask[start:]), MAX_PAIRED_SAMPLES)
        if not len(added):
            return count_z_scores(np.empty(0))
        cohort = np.random.default_rng(start).permutation(np.flatnonzero(mask[:start]))
        indices = np.append(added, cohort[:PAIR_COHORT_SIZE])
        faces = self.faces.select_samples(indices)
        scores = self.score_pairs(faces.samples, faces.embeddings)[: len(added)]
        return count_z_scores(apply_fisher_z(scores[y[added, None] != y[indices]]))


def _fit_scorer(features: GalleryFeatures, weight: float) -> Scorer:
    """Fit a projection and the identities' templates to all of `features`."""
    extractor, projection = features.extractor, features.fit_projection()
    references = projection.embed_features(features.references)
    templates = Templates.from_embeddings(references, features.identities, extractor.config)
    return Scorer(extractor, projection, templates, weight)


def _map_blocks(identities: Array, templates: Templates) -> dict[int, Array]:
    """Map each code in `identities`, of which `templates` were computed, to its axes."""
    return dict(zip(np.unique(identities).tolist(), templates.get_blocks(), strict=True))


def _fuse_z_scores(scorers: Sequence[Scorer], z_scores: Iterable[Array]) -> Array:
    """Average one array of z-scores per scorer, using the scorers' weights."""
    return np.sum([s.weight * z for s, z in zip(scorers, z_scores, strict=True)], axis=0)


def _compute_fused_prior(
    scorers: Sequence[Scorer], n_trained: int, method: object
) -> ImpostorPrior:
    """Compute the impostor prior of the fused z-score, assuming perfectly correlated scorers."""
    priors = [scorer.get_impostor_prior(n_trained, method is not None) for scorer in scorers]
    weights = [scorer.weight for scorer in scorers]
    return ImpostorPrior(*np.average(priors, axis=0, weights=weights).tolist())


def _add_typical_distance(scorer: Scorer, features: GalleryFeatures, relative: float) -> Scorer:
    """Set the scorer's `typical_distance` to `relative` times the median projected norm."""
    median_norm = float(np.median(scorer.projection.compute_norms(features.references)))
    return replace(scorer, typical_distance=relative * median_norm)
