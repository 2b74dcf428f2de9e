"""Detection, confirmation and embedding of the faces in images, with no gallery."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from subspan.core.arrays import Array, ArrayLike
from subspan.data.dataset import ImageSize
from subspan.data.readers.images.decoding import (
    ImageLike,
    apply_exif_orientation,
    convert_to_rgb,
    open_image,
    to_grayscale,
)
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.faces.detection import haar_detector, yunet_detector
from subspan.faces.detection.crop_validation import inspect_framing, is_blank
from subspan.faces.detection.results import AlignedFace, DetectedFace, ImageDetections
from subspan.faces.detection.rotation import search_rotations
from subspan.faces.estimator_api import ParameterMixin
from subspan.faces.features.config import DEFAULT_CONFIG
from subspan.faces.features.gabor_descriptor import make_thumbnail
from subspan.faces.opencv import divide_opencv_threads
from subspan.faces.pretrained_models import EMBEDDING_SIZE, FaceNetworks, load_networks
from subspan.utils.files import PathLike

# One image or embedding, or several in a list, an array or a table.
type FaceInputs = ArrayLike

# Objects and noise have a quality of 3 to 6, and faces in deep shadow one of 7 to 10.
DEFAULT_MIN_QUALITY = 6.5
MAX_THREADS = 8  # each holds a decoded photo and both networks


@dataclass(eq=False)
class FaceEncoder(ParameterMixin):
    """Face detector and embedder that needs no gallery and no training.

    Images are paths, encoded bytes, PIL images or arrays, of any size, bit depth, range and color
    mode. Color arrays are RGB. It is also a scikit-learn transformer. It requires the `photos`
    extra.

    Parameters:
        photos: Whether to detect the faces in whole photos. Otherwise each image is a face crop.
        network: True for OpenCV's pretrained networks, which are downloaded once; or a directory
            that contains them. With False, Haar cascades detect the faces, which then have no
            landmarks, confidence or embedding.
        rotate: Whether to try the other quarter turns of an image that has no clearly upright face.
        min_quality: A crop in which YuNet detects no face is confirmed only if SFace's output, less
            what it outputs for noise, has at least this norm. With 0, only noise and blank frames
            have no face. With None, every crop that is not constant is a face.
        mirror: Whether an embedding is the normalized sum for a face and its mirror image. That is
            more accurate, and runs SFace twice. A recognizer's thresholds do not apply to it.
        thumbnail_side: The side of each face's thumbnail, in pixels.

    Examples:
        >>> from subspan import FaceEncoder
        >>> import numpy as np
        >>> noise = np.random.default_rng(0).normal(128, 30, (112, 92))
        >>> FaceEncoder(photos=False, network=False).detect_faces(noise)
        []
    """

    photos: bool = True
    _: KW_ONLY
    network: bool | PathLike = True
    rotate: bool = True
    min_quality: float | None = DEFAULT_MIN_QUALITY
    mirror: bool = False
    thumbnail_side: int = DEFAULT_CONFIG.side

    def detect_faces(self, image: ImageLike) -> list[DetectedFace]:
        """Detect, confirm and embed the faces in one image.

        Returns:
            Each face's box, landmarks, confidence and embedding. The main face comes first. It is
            the largest, after a face's size is discounted by up to half for being off center.
        """
        return self.encode_image(image).faces

    def fit(self, images: FaceInputs = None, y: object = None) -> Self:
        """Return this encoder, which has nothing to learn. A scikit-learn Pipeline calls it."""
        return self

    def transform(self, images: FaceInputs) -> Array:
        """Embed the main face of each image.

        Parameters:
            images: One image, or several.

        Returns:
            Unit-norm embeddings, shape (n_images, 128). Their inner product is their cosine.

        Raises:
            InvalidDataError: If an image has no face. `detect_faces` allows that.
        """
        if not self.network:
            raise InvalidParameterError("FaceEncoder.transform requires network=True. Got False.")
        embeddings = []
        for item in self.iter_detections(images):
            if not item.faces:
                raise InvalidDataError(f"{item.name} has no face. Use detect_faces to allow that.")
            embeddings.append(item.faces[0].embedding)
        return np.array(embeddings, np.float32).reshape(-1, EMBEDDING_SIZE)

    def fit_transform(self, images: FaceInputs, y: object = None) -> Array:
        """Embed the main face of each image, as `transform` does."""
        return self.transform(images)

    def iter_detections(self, images: FaceInputs) -> Iterator[ImageDetections]:
        """Yield the faces of one image or of each of several, passing on any `ImageDetections`."""
        for index, image in enumerate(_wrap_single_image(images)):
            if isinstance(image, ImageDetections):
                yield image
            else:
                item = self.encode_image(image)
                yield item if item.is_file else replace(item, name=f"image {index}")

    def encode_image(self, image: ImageLike, path: str | None = None) -> ImageDetections:
        """Return the faces of `detect_faces`, with the image's `path` and any framing problem."""
        source = image if isinstance(image, str | os.PathLike) else getattr(image, "filename", "")
        path, networks = path or os.fsdecode(source), self._load_networks()
        if isinstance(image, str | os.PathLike | bytes | bytearray):
            image = open_image(image, self.min_decode_size)
        elif isinstance(image, Image.Image):
            image = apply_exif_orientation(image)
        else:
            image = np.asarray(image)
        if self.photos:
            faces, framing = self._encode_photo(image, networks), (False, False)
        else:
            gray = to_grayscale(image)
            faces = self._encode_crop(image, gray, networks)
            is_upright = bool(faces) and not faces[0].rotation
            framing = inspect_framing(gray) if is_upright else (False, False)
        return ImageDetections(path or "the image", faces, bool(path), *framing)

    def map_files[T, R](self, function: Callable[[T], R], files: Sequence[T]) -> Generator[R]:
        """Yield `function` of each file in order, on several threads if it runs the networks.

        `function` decodes a file and passes it to this encoder. Whole files keep the cores busier
        than OpenCV's own threads do within one network call.
        """
        if not (len(files) and self._load_networks()):  # a cascade is not thread-safe
            yield from map(function, files)
            return
        n_threads = min(os.process_cpu_count() or 1, MAX_THREADS, len(files))
        with divide_opencv_threads(n_threads), ThreadPoolExecutor(n_threads) as pool:
            yield from pool.map(function, files, buffersize=2 * n_threads)

    @property
    def min_decode_size(self) -> ImageSize | None:
        """The size to which a JPEG may be reduced during decoding; None for the full size."""
        return None if self.photos else (self.thumbnail_side, self.thumbnail_side)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(required=False), TransformerTags([]), requires_fit=False)

    def _load_networks(self) -> FaceNetworks | None:
        """Load the networks that the `network` parameter selects, if any."""
        if isinstance(self.network, str | os.PathLike):
            return load_networks(self.network)
        return load_networks() if self.network else None

    def _encode_photo(
        self, image: Image.Image | Array, networks: FaceNetworks | None
    ) -> list[DetectedFace]:
        """Detect the faces in a photo with YuNet, or else with Haar cascades, and embed them."""

        def detect(photo: Image.Image) -> list[AlignedFace]:
            """Detect the upright faces in one rotation of the photo."""
            if networks is None:
                return haar_detector.detect_faces(np.asarray(photo))
            return yunet_detector.detect_faces(networks, photo)

        photo = Image.fromarray(to_grayscale(image)) if networks is None else convert_to_rgb(image)
        results = (
            search_rotations(detect, photo) if self.rotate else [(0, f) for f in detect(photo)]
        )
        if not results:
            return []
        angles, detections = zip(*results, strict=True)
        corners, sizes = np.hsplit(np.array([face.box for face in detections]), 2)
        offsets = corners + (sizes - photo.size) / 2
        prominences = np.sqrt(sizes.prod(axis=1)) * (np.hypot(*photo.size) - np.hypot(*offsets.T))
        numbers = (np.argsort(np.argsort(offsets[:, 0], kind="stable")) + 1).tolist()
        faces = []
        for index in np.argsort(-prominences, kind="stable"):
            pixels = detections[index].pixels
            region = pixels if networks is None else pixels[yunet_detector.INNER_REGION]
            output = None if networks is None else networks.embed_face(pixels)
            face = self._build_face(detections[index], to_grayscale(region), output, angles[index])
            faces.append(face._replace(number=numbers[index]))
        return faces

    def _encode_crop(
        self, image: Image.Image | Array, gray: Array, networks: FaceNetworks | None
    ) -> list[DetectedFace]:
        """Return the face that fills `image`, or nothing if it cannot be confirmed."""
        if np.ptp(gray) == 0 or (self.min_quality is not None and is_blank(gray)):
            return []
        if networks is None:
            return [self._build_face(AlignedFace(gray), gray, None, 0)]

        def detect(crop: Image.Image) -> list[AlignedFace]:
            """Align the face in one rotation of the crop."""
            return [yunet_detector.align_crop(networks, crop)]

        rgb = convert_to_rgb(image)
        angle, detection = search_rotations(detect, rgb)[0] if self.rotate else (0, detect(rgb)[0])
        output = networks.embed_face(detection.pixels)
        # YuNet misses a face in deep shadow, which SFace still tells from a non-face.
        if not detection.confidence and networks.measure_quality(output) < (self.min_quality or 0):
            return []
        return [self._build_face(detection, np.rot90(gray, angle // 90), output, angle)]

    def _build_face(
        self, detection: AlignedFace, gray: Array, output: Array | None, angle: int
    ) -> DetectedFace:
        """Build a face from its detection, its upright `gray` crop and SFace's `output`."""
        if self.mirror and output is not None and (networks := self._load_networks()):
            output = output + networks.embed_face(detection.pixels[:, ::-1])
        points = detection.landmarks
        face = DetectedFace(
            make_thumbnail(gray, self.thumbnail_side),
            box=detection.box,
            landmarks=None if points is None else np.column_stack([points.real, points.imag]),
            confidence=detection.confidence,
            rotation=angle,
        )
        return face if output is None else face._replace(embedding=output / np.linalg.norm(output))


def _wrap_single_image(images: FaceInputs) -> Iterable[Any]:
    """Return a list of `images` if it is one image, and otherwise `images` itself."""
    ndim = images.ndim if isinstance(images, np.ndarray) else 0
    is_array = ndim == 2 or (ndim == 3 and images.shape[2] <= 4)  # grayscale, or with channels
    is_single = isinstance(
        images, (str, os.PathLike, bytes, bytearray, Image.Image, ImageDetections)
    )
    return [images] if is_array or is_single else images
