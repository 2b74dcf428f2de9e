"""Photos of drawn faces, and a stand-in for the networks that recognizes them by skin color."""

import zlib
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from subspan.faces.detection.results import DetectedFace
from subspan.faces.encoder import FaceEncoder
from subspan.library.database import connect_database, invalidate_suggestions

SKINS = ["#f6d0b1", "#c68642", "#8d5524", "#e8b183", "#ffe6d5", "#a86f4c"]
SKINS += ["#d9a066", "#6b4226", "#f0b9a5", "#c9917a", "#efcb8c", "#b5835f"]
HAIRS = ["#b5471f", "#1f1a24", "#26202b", "#e6c229", "#9aa0a8", "#2f2440"]
HAIRS += ["#3a2c3f", "#d5d8de", "#33252a", "#20303a", "#7a2e2e", "#2a2a2a"]
SHIRTS = ["#3d7ea6", "#d1495b", "#4c956c", "#7b5ea7", "#2a9d8f", "#30638e", "#e4572e"]
SKIES = ["#bfe3f2", "#d5e8d0", "#d9d2f0", "#a9d6e5", "#c5dedd", "#cdd7f6"]
SKIN_TOLERANCE = 4
ALBUM = {"a": [0], "b": [0, 1], "c": [1, 0], "d": [0], "e": [2, 0], "f": [1], "g": [1, 2], "h": [2]}
ALBUM |= {"i": [3], "j": []}


def draw_photo(people, seed=0, size=(240, 160), supersampling=1):
    """Draw the `people`, which are indices of SKINS, side by side in front of a hill."""
    rng, (width, height) = np.random.default_rng(seed), np.multiply(size, supersampling).tolist()
    photo = Image.new("RGB", (width, height), rng.choice(SKIES))
    canvas = ImageDraw.Draw(photo)
    left = rng.uniform(-0.7, 0) * width
    canvas.ellipse((left, 0.62 * height, left + 1.7 * width, 1.9 * height), "#7fb685")
    photo.putpixel((0, 0), (seed % 256, seed // 256 % 256, 255))  # no two seeds give one file
    for index, person in enumerate(people):
        radius = min(width / len(people) / 3.4, height / 4.6) * rng.uniform(0.8, 1)
        x = width * (index + rng.uniform(0.42, 0.58)) / len(people)
        _draw_person(canvas, person, x, height - radius * rng.uniform(2.2, 2.7), radius, rng)
    return photo.reduce(supersampling)


def _draw_person(canvas, person, x, y, radius, rng):
    def locate(left, top, right, bottom):
        return x + left * radius, y + top * radius, x + right * radius, y + bottom * radius

    hair, ink, stroke = HAIRS[person], "#241c20", max(round(radius / 14), 1)
    canvas.ellipse(locate(-1.4, 0.95, 1.4, 5), rng.choice(SHIRTS))
    if person % 3 == 0:
        canvas.rounded_rectangle(locate(-1.15, -1.25, 1.15, 1.25), radius, hair)
    elif person % 3 == 2:
        canvas.ellipse(locate(-1.2, -1.45, 1.2, 0.5), hair)
    canvas.ellipse(locate(-0.92, -1.05, 0.92, 1.1), SKINS[person])
    canvas.chord(locate(-0.98, -1.22, 0.98, 0.7), 195, 345, hair)
    gaze = rng.uniform(-0.1, 0.1)
    for eye in (gaze - 0.36, gaze + 0.36):
        canvas.ellipse(locate(eye - 0.08, -0.1, eye + 0.08, 0.1), ink)
        if person % 4 == 1 or person == 4:
            canvas.ellipse(locate(eye - 0.29, -0.27, eye + 0.29, 0.27), None, ink, stroke)
    half = rng.uniform(0.25, 0.4)
    mouth = locate(gaze - half, 0.2, gaze + half, rng.uniform(0.65, 0.8))
    if rng.random() < 0.5:
        canvas.chord(mouth, 0, 180, "white", ink, stroke // 2)
    else:
        canvas.arc(mouth, 20, 160, ink, stroke)


def write_photo(path, people, **options):
    """Write a photo that depends only on its `people` and its file name, and return its path."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    draw_photo(people, zlib.crc32(Path(path).name.encode())).save(path, **options)
    return Path(path).absolute()


@cache
def get_identity_embeddings():
    return np.linalg.qr(np.random.default_rng(0).normal(size=(128, len(SKINS))))[0].T


def make_embedding(person, similarity=0.9, seed=0):
    """Return a unit vector that has about that cosine `similarity` to the person's own."""
    noise = np.random.default_rng(seed).normal(size=128)
    noise -= noise @ get_identity_embeddings().T @ get_identity_embeddings()
    noise *= np.sqrt(1 - similarity**2) / np.linalg.norm(noise)
    return (similarity * get_identity_embeddings()[person] + noise).astype(np.float32)


def detect_drawn_faces(encoder, image):
    """Replace `FaceEncoder.detect_faces`. A face's embedding depends on its person and its box."""
    pixels, faces = np.asarray(image.convert("RGB"), np.int16), []
    for person, color in enumerate(SKINS):
        rgb = bytes.fromhex(color[1:])
        mask = np.logical_and.reduce(
            [abs(pixels[..., i] - rgb[i]) <= SKIN_TOLERANCE for i in range(3)]
        )
        if mask.sum() > 300:
            ((rows, columns),) = ndimage.find_objects(ndimage.binary_erosion(mask).astype(int))
            box = columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
            sample = np.asarray(
                image.convert("L").resize((64, 64), box=(*box[:2], columns.stop, rows.stop))
            )
            faces.append(DetectedFace(sample, make_embedding(person, 0.93, (person, *box)), box))
    faces.sort(key=lambda face: face.box)
    return [face._replace(number=number) for number, face in enumerate(faces, 1)]


def patch_encoder(set_attribute=setattr):
    """Make `FaceEncoder` detect drawn faces, without loading the networks."""
    set_attribute(FaceEncoder, "detect_faces", detect_drawn_faces)
    set_attribute(FaceEncoder, "_load_networks", lambda _: True)


def find_stems(library, *names, **options):
    """Return the concatenated stems of the photos that show `names`, such as "abc"."""
    return "".join(path.stem for path in library.find_photos(*names, **options))


def get_face(library, stem, number=1):
    return library.list_faces(f"album/{stem}.png")[number - 1]


def set_embedding(library, face, embedding):
    """Replace a face's embedding, and take it out of its group."""
    with connect_database(library.path) as database:
        query = "UPDATE embeddings SET vector = ? WHERE face_id = ?"
        database.execute(query, [embedding.tobytes(), face.id])
        database.execute("UPDATE faces SET group_id = ? WHERE id = ?", [10**6 + face.id, face.id])
        invalidate_suggestions(database)
