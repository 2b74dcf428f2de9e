"""The recognizer that the named faces train, and the names that it suggests for the others."""

import json
import os
from collections.abc import Iterator
from itertools import groupby
from sqlite3 import Connection, Row

import numpy as np

from subspan.core.arrays import Array, make_batches, subsample_evenly
from subspan.data.dataset import Progress, ignore_progress
from subspan.faces.detection.results import DetectedFace, ImageDetections
from subspan.faces.features.config import DEFAULT_CONFIG
from subspan.faces.gallery import FaceGallery
from subspan.faces.gallery_samples import GallerySamples
from subspan.faces.recognizer import NETWORK_EXTRACTOR
from subspan.library.database import begin_transaction, decode_embeddings
from subspan.library.groups import update_groups

# The false-accept rates at which a face is matched to a name, and at which it is only suggested.
MATCH_RATE, SUGGESTION_RATE = 1e-3, 1e-2
MAX_TRAINING_FACES = 60  # per person
MAX_SCORES_PER_BATCH = 4_000_000


def read_training_faces(database: Connection) -> tuple[list[ImageDetections], list[str]]:
    """Read an even subsample of each person's confirmed faces, and their names."""
    query = """
        SELECT name, id FROM current_faces JOIN embeddings ON face_id = id
        WHERE name IS NOT NULL ORDER BY name, id
    """
    people = groupby(database.execute(query).fetchall(), lambda row: row["name"])
    face_ids = [
        face_id
        for _, rows in people
        for face_id in subsample_evenly(
            np.array([r["id"] for r in rows]), MAX_TRAINING_FACES
        ).tolist()
    ]
    query = """
        SELECT name, vector, sample,
            (SELECT min(path) FROM files WHERE photo_id = faces.photo_id AND is_present) AS path
        FROM faces JOIN embeddings ON face_id = id JOIN thumbnails USING (face_id)
        WHERE id IN (SELECT value FROM json_each(?))
    """
    rows, items = database.execute(query, [json.dumps(face_ids)]).fetchall(), []
    for row, embedding in zip(rows, decode_embeddings(rows), strict=True):
        sample = np.frombuffer(row["sample"], np.uint8).reshape(-1, DEFAULT_CONFIG.side)
        face = DetectedFace(sample, embedding)
        items.append(ImageDetections(os.fsdecode(row["path"]), [face], is_file=True))
    return items, [row["name"] for row in rows]


def update_suggestions(database: Connection, progress: Progress = ignore_progress) -> bool:
    """Group any new faces, train the recognizer, and score the undecided faces.

    It takes no write lock until a result is ready. Returns whether anything was outdated.
    """
    update_groups(database, progress)
    with begin_transaction(database, write=False):
        revision, scored_revision = database.execute("SELECT * FROM revisions").fetchone()
        if revision == scored_revision:
            return False
        items, names = read_training_faces(database)
        query = """
            SELECT id, rejected_names, vector FROM current_faces JOIN embeddings ON face_id = id
            WHERE name IS NULL AND NOT is_ignored
        """
        rows = database.execute(query).fetchall() if names else []
    suggestions = []
    if rows:
        # Only the network's scorer: Gabor features of 100,000 faces would take minutes.
        faces = GallerySamples.from_detections(items, np.array(names))
        gallery = FaceGallery.from_training_faces([NETWORK_EXTRACTOR], None, faces, ignore_progress)
        suggestions = list(_iter_suggestions(gallery, rows))
    with begin_transaction(database):
        query = "UPDATE revisions SET suggestions = :revision WHERE suggestions < :revision"
        if database.execute(query, {"revision": revision}).rowcount:  # else a later result is there
            database.execute("DELETE FROM suggestions")
            database.executemany("INSERT INTO suggestions VALUES (?, ?, ?, ?)", suggestions)
    return True


def _iter_suggestions(
    gallery: FaceGallery, rows: list[Row]
) -> Iterator[tuple[int, str, float, bool]]:
    """Yield (face ID, name, score, is_match) for each face that resembles an unrejected name."""
    scorer, classes = gallery.scorers[0], np.unique(gallery.labels)
    match_threshold, _ = gallery.thresholds.interpolate_at_rate(MATCH_RATE)
    threshold, _ = gallery.thresholds.interpolate_at_rate(SUGGESTION_RATE)
    for batch in make_batches(len(rows), MAX_SCORES_PER_BATCH // len(classes)):
        faces = rows[batch]
        scores: Array = scorer.templates.score_probes(scorer.embed_probes(decode_embeddings(faces)))
        for i, face in enumerate(faces):
            if face["rejected_names"] != "[]":
                scores[i, np.isin(classes, json.loads(face["rejected_names"]))] = -1
        best = zip(
            classes[scores.argmax(axis=1)].tolist(), scores.max(axis=1).tolist(), strict=True
        )
        for face, (name, score) in zip(faces, best, strict=True):
            if score >= threshold:
                yield face["id"], name, score, score >= match_threshold
