"""The photo library: what one name finds, indexing speed, 100,000 faces, and kills.

All but the scale section need SUBSPAN_NETWORKS and LFW's whole photos in SUBSPAN_DATA/lfw_photos.
SUBSPAN_LIBRARY names a file in which to keep their index between runs.
"""

import io
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import numpy as np
from common import DATA_DIRECTORY, load_images, measure_seconds, print_table, require_path
from faces import get_network_directory, make_photo
from PIL import Image

from subspan import FaceEncoder, PhotoLibrary
from subspan.faces import pretrained_models
from subspan.faces.detection import yunet_detector
from subspan.library.database import begin_transaction, connect_database, invalidate_suggestions
from subspan.library.server import create_app

COMMAND = [sys.executable, "-m", "subspan", "library"]


def list_lfw_photos():
    return sorted(require_path(DATA_DIRECTORY / "lfw_photos").resolve().glob("*/*.jpg"))


def index_lfw(directory):
    """Return a copy in `directory` of the library of LFW's photos, with no names."""
    path = Path(os.environ.get("SUBSPAN_LIBRARY") or Path(directory, "lfw.db"))
    PhotoLibrary(path, network=get_network_directory()).index_photos(*list_lfw_photos())
    return PhotoLibrary(shutil.copy(path, Path(directory, "copy.db")))


def find_central_face(library, photo):
    """Return the number of the face that LFW's label refers to."""
    faces = library.list_faces(photo)
    centers = [np.add(face.box[:2], np.divide(face.box[2:], 2)) for face in faces]
    return faces[np.linalg.norm(np.subtract(centers, 125), axis=1).argmin()].number


def measure_library_search():
    """Name one random photo of each person, and find their photos.

    The grouping threshold was chosen on the people with even numbers, so only the others count.
    A photo in which the person is a bystander counts as wrong, since LFW does not label those.
    """
    photos, rng = {}, random.Random(0)
    for path in list_lfw_photos():
        photos.setdefault(path.parent.name, []).append(path)
    seeds = {
        name: rng.choice(paths)
        for name, paths in photos.items()
        if len(paths) > 1 and int(name[-1]) % 2
    }

    def build_rows(title, found):
        for min_photos in (2, 5):
            names = [name for name in seeds if len(photos[name]) >= min_photos]
            n_correct = sum(path.parent.name == name for name in names for path in found[name])
            n_expected = sum(len(photos[name]) for name in names)
            n_found, n = sum(len(found[name]) for name in names), len(names)
            rates = n_correct / n_expected, n_correct / n_found
            rates += (n_correct - n) / (n_expected - n), (n_correct - n) / (n_found - n)
            yield title, f"{n} with {min_photos}+ photos", *(f"{100 * x:.1f}" for x in rates)

    def iter_rows(library):
        numbers, found = {n: find_central_face(library, path) for n, path in seeds.items()}, {}
        for name, path in seeds.items():
            library.name_face(path, name, face=numbers[name])
            found[name] = library.find_photos(name)
            library.undo_decision()
        yield from build_rows("One person", found)
        for name, path in seeds.items():
            library.name_face(path, name, face=numbers[name])
        yield from build_rows("All of them", {name: library.find_photos(name) for name in seeds})

    header = ["Named", "People", "Recall", "Precision"]
    header += [f"{rate}, without the named photo" for rate in header[2:]]
    with TemporaryDirectory() as directory:
        print_table("Naming one face (%)", header, iter_rows(index_lfw(directory)))


def record_network_calls(paths):
    """Return each path with the inputs that `FaceEncoder` passes to YuNet and to SFace for it."""
    networks, records = pretrained_models.load_networks(get_network_directory()), []
    for path in paths:
        with (
            patch.object(networks, "detect_faces", wraps=networks.detect_faces) as yunet,
            patch.object(networks, "embed_face", wraps=networks.embed_face) as sface,
        ):
            FaceEncoder(network=get_network_directory()).detect_faces(path)
        records.append(
            (path, *([call.args[0] for call in m.call_args_list] for m in (yunet, sface)))
        )
    return records


def run_bare_opencv(function, records):
    """Call `function(detector, network, *record)` on each record, with a thread for each core."""
    yunet, sface = (str(get_network_directory() / f.name) for f in pretrained_models.NETWORK_FILES)
    local = threading.local()

    def load_networks():
        local.networks = cv2.FaceDetectorYN.create(yunet, "", (0, 0), 0.8), cv2.dnn.readNet(sface)

    cv2.setNumThreads(1)  # which is fastest beside the pool's threads
    with ThreadPoolExecutor(os.process_cpu_count(), initializer=load_networks) as pool:
        list(pool.map(lambda record: function(*local.networks, *record), records))
    cv2.setNumThreads(-1)


def replay_calls(detector, network, path, detector_inputs, network_inputs):
    """Decode a photo, and repeat the encoder's network calls with nothing in between."""
    cv2.imread(str(path))
    for pixels in detector_inputs:
        detector.setInputSize(pixels.shape[1::-1])
        detector.detect(pixels)
    for pixels in network_inputs:
        network.setInput(cv2.dnn.blobFromImage(pixels), "data")
        network.forward()


def run_single_pass(detector, network, path, *_):
    """Decode a photo, run YuNet at one scale with no confirmation, and run SFace on each face."""
    photo, points = cv2.imread(str(path)), yunet_detector.ALIGNED_LANDMARKS
    scale = min(yunet_detector.MAX_SEARCH_SIDE / max(photo.shape), 1)
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    detector.setInputSize(small.shape[1::-1])
    rows, targets = detector.detect(small)[1], np.column_stack([points.real, points.imag])
    for row in () if rows is None else rows:
        landmarks = row[4:14].reshape(5, 2) / scale
        matrix = cv2.estimateAffinePartial2D(landmarks, targets, method=cv2.LMEDS)[0]
        face = cv2.warpAffine(photo, matrix, (112, 112))
        network.setInput(cv2.dnn.blobFromImage(face, swapRB=True), "data")
        network.forward()


def write_large_photos(directory, count):
    images, _ = load_images("orl")
    paths = [Path(directory, f"large{i}.jpg") for i in range(count)]
    base = Image.fromarray(make_photo([], 4000, 3000))
    for i, path in enumerate(paths):
        photo = base.copy()
        for k in range(2):
            photo.paste(
                Image.fromarray(images[7 * i + 200 * k]).resize((690, 840)), (700 + 1900 * k, 900)
            )
        photo.save(path, quality=92)
    return paths


def measure_library_indexing(n_photos=300):
    def iter_rows(directory):
        path = Path(directory, "new.db")

        def index_photos(paths):
            path.unlink(missing_ok=True)
            PhotoLibrary(path, network=get_network_directory()).index_photos(*paths)

        sets = {"LFW, 250 x 250": list_lfw_photos()[:n_photos]}
        sets["12 megapixels, two faces"] = write_large_photos(directory, 24)
        seconds = []
        for title, paths in sets.items():
            records, jobs = record_network_calls(paths), [partial(index_photos, paths)]
            jobs += [partial(run_bare_opencv, f, records) for f in (replay_calls, run_single_pass)]
            own, *peers = (measure_seconds(job, 2, 20) for job in jobs)
            seconds.append(own / len(paths))
            yield title, f"{1000 * seconds[-1]:.0f} ms", *(f"{own / peer:.2f}x" for peer in peers)
        command = [
            *COMMAND,
            "index",
            DATA_DIRECTORY / "lfw_photos",
            "-l",
            index_lfw(directory).path,
        ]
        elapsed = measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        count = len(list_lfw_photos())
        fraction = f"{elapsed:.2f} s, or {elapsed / (count * seconds[0]):.1%} of indexing them"
        yield f"The command, on {count:,} unchanged LFW photos", fraction, "", ""

    header = ["Photos", "Time per photo", "Beside the same calls, bare", "Beside one YuNet pass"]
    with TemporaryDirectory() as directory:
        print_table("Indexing", header, iter_rows(directory))


def write_synthetic_library(path, n_faces):
    """Write ungrouped faces, two per photo: 80% of 500 people by Zipf's law, and 20% strangers."""
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, 501)
    people = rng.choice(500, n_faces, p=weights / weights.sum())
    centers = rng.normal(size=(500, 128))[people]
    is_stranger = rng.random(n_faces) < 0.2
    centers[is_stranger] = rng.normal(size=(is_stranger.sum(), 128))
    noise = rng.uniform(0.4, 1.3, (n_faces, 1)) * rng.normal(size=centers.shape)
    vectors = centers + noise + 0.35  # SFace's embeddings have a common mean
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("<f4")
    sample, buffer = rng.integers(0, 256, (64, 64), np.uint8), io.BytesIO()
    Image.fromarray(sample).save(buffer, "JPEG")
    with connect_database(path, create=True) as database, begin_transaction(database):
        for i in range(1, n_faces // 2 + 1):
            database.execute("INSERT INTO photos VALUES (?, ?, 4000, 3000, 1)", [i, str(i)])
            database.execute(
                "INSERT INTO files VALUES (?, ?, '', '', 1)", [b"/photos/%d.jpg" % i, i]
            )
        for i, vector in enumerate(vectors):
            query = "INSERT INTO faces (photo_id, number, box) VALUES (?, ?, '[0, 0, 99, 99]')"
            database.execute(query, [i // 2 + 1, i % 2 + 1])
            database.execute("INSERT INTO embeddings VALUES (?, ?, ?)", [i + 1, i, vector.data])
            values = i + 1, sample.data, buffer.getvalue()
            database.execute("INSERT INTO thumbnails VALUES (?, ?, ?)", values)
        invalidate_suggestions(database)


def measure_library_scale(n_faces=100_000):
    def iter_rows(path):
        write_synthetic_library(path, n_faces)
        # The peak that getrusage reports would include this process's, which the child inherits.
        script = "import sys, subspan; subspan.PhotoLibrary(sys.argv[1]).list_groups()\n"
        script += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        start = time.perf_counter()
        kilobytes = int(subprocess.check_output([sys.executable, "-c", script, path]))
        yield "Group all faces", f"{time.perf_counter() - start:.0f} s, {kilobytes / 1e6:.2f} GB"
        library = PhotoLibrary(path)
        for i, group in enumerate(library.list_groups()[:40]):
            with connect_database(path) as database:
                query = "SELECT id FROM faces WHERE group_id = ? AND id % 2"
                face_ids = [row["id"] for row in database.execute(query, [group.id])]
            library.assign_name(face_ids, f"Person {i}")
        yield (
            "Train on 40 people, and suggest",
            f"{measure_seconds(library.update_suggestions, 1):.2f} s",
        )
        command, client = (
            [*COMMAND, "find", "Person 0", "-l", path],
            create_app(path, "t", 3).test_client(),
        )
        options = {"base_url": "http://localhost:80", "headers": {"Host": "localhost:80"}}
        options["headers"]["Origin"] = "http://localhost:80"

        def request_all(*urls, body=None):
            for url in urls:
                response = client.open(
                    f"/t{url}", method="POST" if body else "GET", json=body, **options
                )
                assert response.status_code == 200, response.json

        questions = [f"/faces/suggested?value=Person {i}" for i in range(3)]
        n_found, group_id = len(library.find_photos("Person 0")), library.list_groups()[0].id
        for title, job in {
            f"Find {n_found:,} photos, in Python": lambda: library.find_photos("Person 0"),
            "The same, as a command": lambda: subprocess.check_output(command),
            "The first page's requests": lambda: request_all("/overview", "/groups", *questions),
            "That person's photos": lambda: request_all("/overview", "/faces/album?value=Person 0"),
            "The ungrouped faces": lambda: request_all("/overview", "/faces/ungrouped"),
        }.items():
            yield title, f"{measure_seconds(job, 3):.2f} s"
        body = {"groups": [group_id], "name": "New"}
        elapsed = measure_seconds(lambda: request_all("/decisions/name", body=body), 1)
        yield "Name a group", f"{elapsed:.2f} s"

    with TemporaryDirectory() as directory:
        rows = iter_rows(Path(directory, "large.db"))
        print_table(f"A library of {n_faces:,} simulated faces", ["Job", "Cost"], rows)


WORKER = """
import itertools, sys, time, subspan
library = subspan.PhotoLibrary(sys.argv[1])
if sys.argv[2] == "index":
    report_each = lambda items, *_: (print(flush=True) or item for item in items)
    library.index_photos(*sys.argv[3:], progress=report_each)
else:
    faces = library.list_faces()
    print(flush=True)
    for step in itertools.count():
        face_id, name = faces[step % len(faces)].id, f"{sys.argv[2]} {step}"
        library.assign_name([face_id], name)
        print(f'[{face_id}, "{name}"]', flush=True)
        time.sleep(0.005)
"""


def measure_library_kills(n_kills=50):
    """Kill a process that indexes and one that names, and check each acknowledged decision."""
    rng, photos, counts = random.Random(0), list_lfw_photos(), Counter()
    environment = os.environ | {"SUBSPAN_NETWORKS": str(get_network_directory())}
    with TemporaryDirectory() as directory:
        library = PhotoLibrary(Path(directory, "faces.db"), network=get_network_directory())
        library.index_photos(*photos[:50])
        for index in range(n_kills):
            command = [sys.executable, "-c", WORKER, library.path]
            workers = [
                subprocess.Popen(command + arguments, stdout=subprocess.PIPE, env=environment)
                for arguments in (["index", *photos], [f"Run {index}"])
            ]
            for worker in workers:
                worker.stdout.readline()
            time.sleep(rng.uniform(0.05, 0.4))
            for worker in workers:
                worker.kill()
            outputs = [worker.stdout.read() for worker in workers]
            counts["Processes killed"] += sum(w.wait() == -signal.SIGKILL for w in workers)
            decisions = {tuple(json.loads(line)) for line in outputs[1].split(b"\n")[:-1]}
            with closing(sqlite3.connect(library.path)) as database:
                query = "SELECT id, name FROM faces UNION SELECT face_id, name FROM history"
                counts["Decisions acknowledged"] += len(decisions)
                counts["Decisions lost"] += len(decisions - set(database.execute(query)))
                (result,) = database.execute("PRAGMA integrity_check").fetchone()
                counts["Failed integrity checks"] += result != "ok"
                (n_files,) = database.execute("SELECT count(*) FROM files").fetchone()
        counts["Photos indexed meanwhile"] = n_files - 50
    print_table("Kills during indexing and naming", ["Event", "Count"], counts.items())


SECTIONS = {
    "library_search": measure_library_search,
    "library_indexing": measure_library_indexing,
    "library_scale": measure_library_scale,
    "library_kills": measure_library_kills,
}
