"""Open-set face recognition: training, enrollment, identification and verification."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import batched, count, groupby
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from subspan.base.schema import Schema, State
from subspan.base.state import Saveable
from subspan.core.arrays import Array, ArrayLike
from subspan.core.protocols import Transformer
from subspan.data.dataset import Progress, format_list, ignore_progress
from subspan.data.readers.images.decoding import ImageLike
from subspan.exceptions import InvalidDataError, InvalidParameterError, NotFittedError
from subspan.faces import gallery_state
from subspan.faces.detection.results import DetectedFace, ImageDetections
from subspan.faces.encoder import DEFAULT_MIN_QUALITY, FaceEncoder, FaceInputs
from subspan.faces.estimator_api import ParameterMixin
from subspan.faces.features.config import NETWORK_CONFIG
from subspan.faces.features.extractor import FeatureExtractor
from subspan.faces.gallery import FaceGallery
from subspan.faces.gallery_samples import GallerySamples, stack_faces
from subspan.faces.inputs import (
    check_crops,
    is_embedding_batch,
    iter_embeddings,
    select_single_face_items,
    validate_labels,
)
from subspan.faces.matches import (
    Appearance,
    IdentityLabel,
    Match,
    StoredFace,
    Verification,
    build_match,
)
from subspan.faces.pretrained_models import has_network_files
from subspan.faces.review import Review, warn_of_label_conflicts, warn_of_unlikely_labels
from subspan.faces.tracking import track_faces
from subspan.faces.video import iter_sampled_frames
from subspan.utils.files import PathLike
from subspan.utils.messages import format_parameter

__all__ = ["BATCH_SIZE", "NETWORK_EXTRACTOR", "FaceRecognizer", "Match", "Verification"]

BATCH_SIZE = 512  # crops whose features are extracted at once
NETWORK_EXTRACTOR = FeatureExtractor(precomputed=True, config=NETWORK_CONFIG, uses_network=True)

type Frames = Iterable[ImageLike | tuple[float, ImageLike]]


@dataclass(eq=False)
class FaceRecognizer(ParameterMixin, Saveable):
    """Open-set face recognizer for crops, photos and videos, with no tuning and no GPU.

    Images are paths, encoded bytes, PIL images or arrays, of any size, bit depth, range and color
    mode. If fitted on an array of shape (n_samples, n_features), it takes such embeddings instead
    of images. `enroll` and `verify` need no `fit`, and then take images unless `features` is
    "precomputed". It is also a scikit-learn classifier.

    Parameters:
        false_accept_rate: The fraction of impostors (unknown people) that may be given a label.
        method: A subspan projection. The default is LMTS, with parameters for faces.
        features: Image preprocessing steps (one, a list or a Pipeline) for 64 x 64 grayscale
            thumbnails, which replace the built-in Gabor features; or "precomputed".
        photos: Whether to detect the faces in whole photos. Otherwise each image is a face crop.
        network: Whether to add OpenCV's pretrained networks, which are downloaded once; or a
            directory that contains them. By default they are used only with `photos`.

    Attributes:
        classes_: The known identity labels, sorted.
        threshold_: The minimum score at which `identify` returns a label.
        verify_threshold_: The minimum score at which `verify` accepts a pair.
        calibrated_: False under 8 identities, where the thresholds depend mostly on a prior.
        skipped_: (image, reason) for each image that the last `fit` or `enroll` skipped.

    Examples:
        >>> from subspan import FaceRecognizer
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> centers = rng.normal(size=(3, 64))
        >>> embeddings = centers[[0, 0, 1, 1]] + 0.1 * rng.normal(size=(4, 64))
        >>> recognizer = FaceRecognizer().fit(embeddings, ["Ann", "Ann", "Bob", "Bob"])
        >>> [match.label for match in recognizer.identify(centers)]
        ['Ann', 'Bob', None]
    """

    false_accept_rate: float = 0.01
    _: KW_ONLY
    method: Transformer | None = None
    features: Transformer | Sequence[Transformer] | str | None = None
    photos: bool = False
    network: bool | PathLike | None = None

    _state_schema: ClassVar[dict[str, Schema]] = gallery_state.SCHEMA

    def fit(
        self,
        images: FaceInputs,
        names: ArrayLike,
        *,
        review: bool = False,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Train on labeled faces, and calibrate the thresholds.

        Parameters:
            images: Images with one face each, or embeddings of shape (n_samples, n_features).
                An empty list gives an empty gallery.
            names: An identity label for each image, or one label for all.
            review: Whether to also compute the out-of-fold scores that `review()` needs, which is
                faster than computing them afterward. They are kept until the gallery changes.
            progress: Wraps each long loop, as `progress(items, total, description)`.

        Returns:
            This recognizer.
        """
        extractors = self._build_extractors(images)
        encoder = self._build_encoder(extractors[0], self._requires_network)
        detections = list(_iter_detections(images, extractors[0], encoder))
        items, labels, skipped = select_single_face_items(detections, names)
        faces = GallerySamples.from_detections(items, labels)
        gallery = FaceGallery.from_training_faces(extractors, self.method, faces, progress, review)
        self._gallery, self.skipped_ = gallery, skipped
        warn_of_label_conflicts(faces)
        return self

    def enroll(self, images: FaceInputs, names: ArrayLike, *, face: int | None = None) -> Self:
        """Add identities, or more images of known ones, without retraining the projection.

        A face that the gallery has under another label is moved to the new one, as by `reassign`.

        Parameters:
            images: Images with one face each, or embeddings.
            names: An identity label for each image, or one label for all.
            face: The face to enroll from a single group photo, as a 1-based index from the left.

        Returns:
            This recognizer.
        """
        is_batch = hasattr(images, "columns") or np.size(np.array(names, object)) > 1
        gallery = self._get_or_create_gallery(images if is_batch else ())
        encoder = self._build_encoder(gallery.extractor, gallery.has_network)
        size = gallery.embedding_size
        detections = list(_iter_detections(images, gallery.extractor, encoder, size))
        if face is not None:
            if len(detections) != 1:
                raise InvalidParameterError(
                    f"{format_parameter('face', face)} requires exactly one photo. "
                    f"Got {len(detections)}."
                )
            detections = [detections[0].select_face(face)]
        items, labels, skipped = select_single_face_items(detections, names)
        new = GallerySamples.from_detections(items, labels, enrolled=True)
        old, moved = gallery.faces, np.zeros(len(gallery.labels), bool)
        moved[[i for i, j in old.find_copies(new) if old.labels[i] != new.labels[j]]] = True
        if moved.any():
            gallery = self._correct_gallery(old.select_samples(~moved), moved)
        added = new.select_samples(new.is_missing_from(gallery.faces))
        updated = gallery.add_faces(added, self.method)
        warn_of_unlikely_labels(gallery, new, self._validate_rate())
        warn_of_label_conflicts(new)
        if moved.any():
            previous = format_list(dict.fromkeys(old.labels[moved].tolist()))
            warnings.warn(f"Moved {moved.sum()} of the faces from {previous}.", stacklevel=2)
        self._gallery, self.skipped_ = updated, skipped
        return self

    def refit(self, *, progress: Progress = ignore_progress) -> Self:
        """Retrain on all stored samples, including the enrolled ones, and return self."""
        self._gallery = self._retrain_gallery(self.gallery.faces, progress)
        return self

    def remove(self, *names: IdentityLabel, progress: Progress = ignore_progress) -> Self:
        """Delete identities, retraining if necessary so that nothing computed from them remains.

        Parameters:
            names: Identity labels, or sequences of them.
            progress: As in `fit`.

        Returns:
            This recognizer.
        """
        mask = self._select_identities(_flatten_arguments(names))
        self._gallery = self._correct_gallery(
            self.gallery.faces.select_samples(~mask), mask, progress
        )
        return self

    def list_faces(self) -> list[StoredFace]:
        """List the gallery's faces with their IDs, in the order in which they were added."""
        faces = self.gallery.faces
        columns = faces.labels.tolist(), faces.paths, faces.enrolled_mask.tolist(), faces.samples
        return [
            StoredFace(face_id, label, path or None, enrolled, sample.copy())
            for face_id, label, path, enrolled, sample in zip(
                faces.compute_ids(), *columns, strict=True
            )
        ]

    def remove_faces(self, *ids: str | Sequence[str], progress: Progress = ignore_progress) -> Self:
        """Delete single faces by their `ids` in `list_faces`, as `remove` does, and return self."""
        mask = self._select_faces(_flatten_arguments(ids))
        self._gallery = self._correct_gallery(
            self.gallery.faces.select_samples(~mask), mask, progress
        )
        return self

    def reassign(
        self, ids: str | Sequence[str], name: IdentityLabel, *, progress: Progress = ignore_progress
    ) -> Self:
        """Move faces to another identity, retraining if the model was trained on any of them.

        Parameters:
            ids: The ID of a face in `list_faces`, or several.
            name: A known or new identity label.
            progress: As in `fit`.

        Returns:
            This recognizer.
        """
        return self._move_faces(self._select_faces(_flatten_arguments([ids])), name, progress)

    def rename(
        self,
        name: IdentityLabel,
        new_name: IdentityLabel,
        *,
        merge: bool = False,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Change an identity's label, or merge two identities.

        Parameters:
            name: A known identity label.
            new_name: Its new label.
            merge: Whether `new_name` may be a known label, to which `reassign` moves the faces.
            progress: As in `fit`.

        Returns:
            This recognizer.
        """
        mask = self._select_identities([name])
        if new_name == name or new_name not in self.classes_.tolist():
            validate_labels([new_name], 1)
            self._gallery = self.gallery.rename_identity(mask, new_name)
            return self
        if not merge:
            raise InvalidParameterError(
                f"{new_name!r} is already in the model. If it is the same person, pass "
                f"{format_parameter('merge', True)}."
            )
        return self._move_faces(mask, new_name, progress)

    def review(self, *, progress: Progress = ignore_progress) -> Review:
        """Cross-validate the stored samples, and list the mislabeled and unrecognized ones.

        After `fit(..., review=True)`, this reuses the out-of-fold scores of that fit.
        """
        if not len(self.classes_):
            return Review(0, 0, [], [])
        scores = self.gallery.cross_validate_scores(self.method, progress)
        return Review.of(self.gallery.faces, scores, self.threshold_)

    def identify(self, images: FaceInputs, top: int = 1) -> list[Match]:
        """Identify the largest face in each image, or reject it as unknown.

        Parameters:
            images: One image or embedding, or several.
            top: The number of candidates to list in each match.

        Returns:
            One match for each image. Its label is None for an impostor, or if there is no face.
        """
        return [faces[0] if faces else Match(None, 0.0) for faces in self.identify_all(images, top)]

    def identify_all(self, images: FaceInputs, top: int = 1) -> Iterator[list[Match]]:
        """Yield, for each image, the matches of all its faces, largest first. See `identify`."""
        _check_top(top)
        gallery, classes, threshold = self.gallery, self.classes_.tolist(), self.threshold_
        items = _iter_detections(images, gallery.extractor, self.encoder, gallery.embedding_size)
        batch_size = 1 if self.photos else BATCH_SIZE
        for batch in batched(items, batch_size, strict=False):
            check_crops(batch, strict=False)
            faces = [sorted(item.faces, key=_get_box_area, reverse=True) for item in batch]
            scores = iter(gallery.score_faces(*stack_faces([f for each in faces for f in each])))
            for each in faces:
                yield [build_match(next(scores), classes, threshold, top, face) for face in each]

    def identify_video(self, path: PathLike | Frames, top: int = 1) -> list[Appearance]:
        """Track the faces through a video, and identify each track.

        Parameters:
            path: The video file, or frames as in `track_faces`. The recognizer must have
                `photos=True`.
            top: The number of candidates to list in each match.

        Returns:
            One appearance for each track, in the order of their start times.
        """
        if isinstance(path, str | os.PathLike):
            self._check_takes_photos(f"{path} is a video")
            path = iter_sampled_frames(path)
        appearances: dict[int, Appearance] = {}
        for visible in self.track_faces(path, top):
            for current in visible:
                first = appearances.get(current.track, current).match
                match = replace(current.match, box=first.box, face=first.face)
                appearances[current.track] = replace(current, match=match)
        return list(appearances.values())

    def track_faces(
        self, frames: Frames, top: int = 1, *, frame_rate: float = 25
    ) -> Iterator[list[Appearance]]:
        """Yield the appearances that are visible in each frame, as soon as it is read.

        Parameters:
            frames: Upright images, or (seconds, image) pairs, such as a camera's endless stream.
                The recognizer must have `photos=True`.
            top: The number of candidates to list in each match.
            frame_rate: The frames per second, for frames that have no time.
        """
        _check_top(top)
        self._check_takes_photos("Tracking requires whole frames")
        if not frame_rate > 0:
            raise InvalidParameterError(f"'frame_rate' must be positive. Got {frame_rate}.")
        encoder = replace(self.encoder, rotate=False)
        timed = (
            frame
            if isinstance(frame, tuple | list) and len(frame) == 2
            else (i / frame_rate, frame)
            for i, frame in enumerate(frames)
        )
        detections, numbers = ((t, encoder.detect_faces(image)) for t, image in timed), count(1)
        # The tracks start again if the gallery changes, as when a person is enrolled or removed.
        for _, run in groupby(detections, lambda _: id(self.gallery)):
            classes, threshold = self.classes_.tolist(), self.threshold_
            for tracks in track_faces(self.gallery, run, numbers):
                yield [track.build_appearance(classes, threshold, top) for track in tracks]

    def predict(self, images: FaceInputs) -> Array:
        """Return the nearest known label for each image, regardless of its score or quality."""
        nearest = self._find_nearest_labels(images)
        if None in nearest:
            raise InvalidDataError(
                f"There is no face in image {nearest.index(None)}. Use identify to allow that."
            )
        return np.array(nearest, dtype=self.classes_.dtype)

    def score(self, images: FaceInputs, names: ArrayLike) -> float:
        """Return the accuracy of `predict` against `names`. An image with no face is an error."""
        nearest = self._find_nearest_labels(images)
        return float(np.mean(validate_labels(names, len(nearest)) == np.array(nearest, object)))

    def verify(
        self, a: FaceInputs, b: FaceInputs, *, faces: tuple[int | None, int | None] = (None, None)
    ) -> Verification:
        """Test whether two images show the same person, who need not be enrolled.

        Parameters:
            a: An image, or an embedding.
            b: Another.
            faces: The face to take from each photo, as a 1-based index from the left. None takes
                the main face, as `FaceEncoder.detect_faces` defines it.

        Returns:
            The decision, with the score and the verification threshold.

        Raises:
            InvalidDataError: If an image has no face.
        """
        if not (isinstance(faces, tuple | list) and len(faces) == 2):
            raise InvalidParameterError(
                f"'faces' must be a pair, such as (2, None). Got {faces!r}."
            )
        gallery = self._get_or_create_gallery()
        items = _iter_detections([a, b], gallery.extractor, self.encoder, gallery.embedding_size)
        pair = [
            item if number is None else item.select_face(number)
            for item, number in zip(items, faces, strict=True)
        ]
        if faceless := [item.name for item in pair if not item.faces]:
            raise InvalidDataError(f"{faceless[0]} has no face. Verification requires one.")
        check_crops(pair, strict=True)
        score = float(gallery.score_pairs(*stack_faces([item.faces[0] for item in pair]))[0, 1])
        _, threshold = gallery.thresholds.interpolate_at_rate(self._validate_rate())
        return Verification(score >= threshold, score, threshold)

    @property
    def gallery(self) -> FaceGallery:
        """The fitted state: the stored samples, the scorers and the thresholds."""
        if not self._is_fitted():
            raise NotFittedError("This FaceRecognizer is not fitted yet. Call fit first.")
        return self._gallery

    @property
    def encoder(self) -> FaceEncoder:
        """The face encoder of the fitted model, or else the one that `fit` will use."""
        if not self._is_fitted():
            return self._build_encoder(FeatureExtractor(), self._requires_network)
        encoder = self._build_encoder(self.gallery.extractor, self.gallery.has_network)
        return replace(encoder, min_quality=0 if self.gallery.is_legacy else DEFAULT_MIN_QUALITY)

    @property
    def classes_(self) -> Array:
        """The known identity labels, sorted."""
        return np.unique(self.gallery.labels)

    @property
    def threshold_(self) -> float:
        """The identification threshold at the current `false_accept_rate`."""
        return self.gallery.thresholds.interpolate_at_rate(self._validate_rate())[0]

    @property
    def verify_threshold_(self) -> float:
        """The verification threshold at the current `false_accept_rate`."""
        return self.gallery.thresholds.interpolate_at_rate(self._validate_rate())[1]

    @property
    def calibrated_(self) -> bool:
        """Whether there are enough identities to outweigh the prior in the thresholds."""
        return self.gallery.is_calibrated

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()

    @property
    def _requires_network(self) -> bool:
        """Whether the parameters make `fit` use the pretrained networks."""
        return bool(self.photos if self.network is None else self.network)

    @property
    def _network_directory(self) -> PathLike | None:
        """The `network` parameter if it is a path, and otherwise None."""
        return self.network if isinstance(self.network, str | os.PathLike) else None

    def _validate_rate(self) -> float:
        """Return `false_accept_rate` as a float, or raise unless it is strictly between 0 and 1."""
        rate = self.false_accept_rate
        if not (isinstance(rate, Real) and 0 < rate < 1):
            parameter = format_parameter("false_accept_rate", rate)
            raise InvalidParameterError(f"{parameter} must be between 0 and 1, as in 0.01 for 1%.")
        return float(rate)

    def _check_takes_photos(self, subject: str) -> None:
        """Raise `InvalidDataError`, with a message that starts with `subject`, unless `photos`."""
        if not self.photos:
            raise InvalidDataError(
                f"{subject}, but this model takes cropped faces. Train one on whole photos."
            )

    def _build_extractors(self, images: FaceInputs) -> list[FeatureExtractor]:
        """Validate the parameters, and build the feature extractors for inputs like `images`."""
        self._validate_rate()
        if not (self.method is None or hasattr(self.method, "transform")):
            raise InvalidParameterError(
                "The 'method' parameter of FaceRecognizer must be None or a transformer, such as "
                f"NDP(). Got {self.method!r}."
            )
        columns = list(map(str, getattr(images, "columns", []))) or None
        base = FeatureExtractor.from_parameter(self.features, is_embedding_batch(images), columns)
        if base.precomputed and (self.photos or self._requires_network):
            parameter = format_parameter("photos" if self.photos else "network", True)
            raise InvalidParameterError(f"{parameter} requires images. Got embeddings.")
        return [base, NETWORK_EXTRACTOR] if self._requires_network else [base]

    def _build_encoder(self, extractor: FeatureExtractor, uses_network: bool) -> FaceEncoder:
        """Build a face encoder that makes the thumbnails that `extractor` takes."""
        network = uses_network and (self._network_directory or True)
        return FaceEncoder(self.photos, network=network, thumbnail_side=extractor.config.side)

    def _get_or_create_gallery(self, images: FaceInputs = ()) -> FaceGallery:
        """Return the fitted gallery, or else a new, empty one for inputs like `images`."""
        if self._is_fitted() and (len(self.gallery.labels) or not hasattr(images, "columns")):
            return self.gallery
        faces = GallerySamples.from_detections([], np.empty(0))
        extractors = self._build_extractors(images)
        return FaceGallery.from_training_faces(extractors, self.method, faces, ignore_progress)

    def _retrain_gallery(self, faces: GallerySamples, progress: Progress) -> FaceGallery:
        """Return a gallery that is trained on `faces` with the current extractors."""
        extractors = [scorer.extractor for scorer in self.gallery.scorers]
        return FaceGallery.from_training_faces(extractors, self.method, faces, progress)

    def _correct_gallery(
        self, faces: GallerySamples, changed_mask: Array, progress: Progress = ignore_progress
    ) -> FaceGallery:
        """Return a gallery of `faces`, retrained if a sample of `changed_mask` was trained on."""
        if not changed_mask.any():
            return self.gallery
        if self.gallery.faces.trained_mask[changed_mask].any():
            return self._retrain_gallery(faces, progress)
        return self.gallery.replace_faces(faces, self.method)

    def _move_faces(self, mask: Array, name: IdentityLabel, progress: Progress) -> Self:
        """Give the samples of `mask` the label `name`, as the user's decision, and return self."""
        validate_labels([name], 1)
        faces = self.gallery.faces.relabel_samples(mask, name)
        faces = faces._replace(enrolled_mask=faces.enrolled_mask | mask)
        self._gallery = self._correct_gallery(faces, mask, progress)
        return self

    def _select_identities(self, names: list[IdentityLabel]) -> Array:
        """Return a mask of the samples of the identities `names`, or raise if one is unknown."""
        classes = self.classes_.tolist()
        if missing := [name for name in names if name not in classes]:
            expected = f"Expected one of {format_list(classes)}." if classes else "It is empty."
            raise InvalidParameterError(f"{missing[0]!r} is not in the model. {expected}")
        return np.array([label in names for label in self.gallery.labels.tolist()], bool)

    def _select_faces(self, ids: list[str]) -> Array:
        """Return a mask of the samples that have the `ids`, or raise if one is unknown."""
        stored_ids = self.gallery.faces.compute_ids()
        if missing := [face_id for face_id in ids if face_id not in stored_ids]:
            raise InvalidParameterError(
                f"The model has no face {missing[0]!r}. Expected an ID from list_faces."
            )
        return np.isin(stored_ids, ids)

    def _find_nearest_labels(self, images: FaceInputs) -> list[IdentityLabel]:
        """Return the nearest label for each image, taking any crop as a face; None for no face."""
        gallery, encoder = self.gallery, replace(self.encoder, min_quality=None)
        if not len(gallery.labels):
            raise InvalidDataError("The gallery is empty, so no label is nearest. Enroll a face.")
        items = _iter_detections(images, gallery.extractor, encoder, gallery.embedding_size)
        return [match.nearest for match in self.identify(items)]

    def _is_fitted(self) -> bool:
        """Return whether this recognizer was fitted or loaded."""
        return "_gallery" in vars(self)

    def _stores_training_data(self) -> bool:
        """Return True, since the gallery stores a thumbnail or embedding of every face."""
        return True

    def _to_serializable(self) -> Saveable:
        """Return a plain `FaceRecognizer` whose `features` and `network` match the gallery."""
        gallery, directory = self.gallery, self._network_directory
        plain = FaceRecognizer(
            self.false_accept_rate,
            method=self.method,
            features="precomputed" if gallery.extractor.precomputed else gallery.extractor.steps,
            photos=self.photos,
            network=gallery.has_network and (str(Path(directory).resolve()) if directory else True),
        )
        plain._gallery = gallery
        return plain

    def _get_fitted_state(self) -> State:
        """Serialize the gallery for a model file."""
        return gallery_state.serialize_gallery(self.gallery)

    def _restore_state(self, fitted: State) -> None:
        """Restore the gallery from a model file's validated state."""
        self._gallery = gallery_state.deserialize_gallery(fitted)
        if (directory := self._network_directory) and not has_network_files(directory):
            self.network = True  # saved on another machine, so use the default location


def _check_top(top: int) -> None:
    """Raise `InvalidParameterError` unless the number of candidates `top` is at least 1."""
    if top < 1:
        raise InvalidParameterError(f"The 'top' parameter must be an integer >= 1. Got {top}.")


def _iter_detections(
    items: FaceInputs, extractor: FeatureExtractor, encoder: FaceEncoder, size: int | None = None
) -> Iterator[ImageDetections]:
    """Yield the faces of each input: an embedding of `size` if `extractor` takes those."""
    if extractor.precomputed:
        return iter_embeddings(items, extractor.columns, size)
    return encoder.iter_detections(items)


def _flatten_arguments(arguments: Iterable[Any]) -> list[Any]:
    """Concatenate `arguments`, each of which is a scalar or a sequence."""
    return [value for item in arguments for value in ([item] if np.ndim(item) == 0 else item)]


def _get_box_area(face: DetectedFace) -> int:
    """Return the area of the face's box, or 0 if it has none."""
    return face.box[2] * face.box[3] if face.box else 0
