"""Grouping of the faces in unlabeled images by identity."""

from typing import NamedTuple

import numpy as np

from subspan.core.labels import split_indices_by_label
from subspan.exceptions import InvalidParameterError
from subspan.faces.clustering import DEFAULT_MIN_SIMILARITY, cluster_embeddings
from subspan.faces.detection.results import Box
from subspan.faces.encoder import FaceEncoder, FaceInputs
from subspan.utils.files import PathLike
from subspan.utils.messages import format_parameter


class GroupedFace(NamedTuple):
    """A face in a cluster: its image's index, its box, and its 1-based index from the left."""

    image: int
    box: Box | None
    face: int | None


def group_faces(
    images: FaceInputs,
    likeness: float = DEFAULT_MIN_SIMILARITY,
    *,
    photos: bool = True,
    network: PathLike | None = None,
) -> list[list[GroupedFace]]:
    """Cluster the faces in unlabeled images by identity. This requires the `photos` extra.

    Parameters:
        images: Paths, encoded bytes, PIL images or arrays.
        likeness: The similarity threshold. Two clusters are merged while the mean cosine between
            their faces is at least this. Raise it if identities are mixed, and lower it if one
            identity is split.
        photos: False if each image is one cropped face.
        network: A directory that contains the pretrained networks.

    Returns:
        The faces of each cluster, largest cluster first. Each has the `image` index, the `box`,
        and the `face` number from the left.
    """
    if not 0 < likeness < 1:
        parameter = format_parameter("likeness", likeness)
        raise InvalidParameterError(f"{parameter} must be between 0 and 1.")
    encoder, faces, embeddings = FaceEncoder(photos, network=network or True), [], []
    for index, item in enumerate(encoder.iter_detections(images)):
        faces += [GroupedFace(index, face.box, face.number) for face in item.faces]
        embeddings += [face.embedding for face in item.faces]
    if not faces:
        return []
    clusters = split_indices_by_label(cluster_embeddings(np.array(embeddings), likeness))
    clusters.sort(key=lambda indices: (-len(indices), indices[0]))
    return [[faces[i] for i in indices] for indices in clusters]
