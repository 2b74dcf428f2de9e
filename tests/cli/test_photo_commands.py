"""The face commands on photos and videos, made of real faces on synthetic backgrounds."""

import csv
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from itertools import chain, islice, repeat
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pillow_heif
import pytest
from PIL import Image
from samples import DATA, make_photo, needs_data, write_image_directory

import subspan
from subspan.data.readers.images.decoding import to_grayscale
from subspan.utils.directories import MANIFEST_NAME

pytestmark = needs_data
PEOPLE = {1: "Ann", 2: "../Bob", 5: "Cy"}


def make_orl_photo(*faces, seed=0):
    """Return a photo of the ORL faces that the (subject, image number) pairs select."""
    images = [to_grayscale(DATA / "orl" / f"s{subject}" / f"{n}.pgm") for subject, n in faces]
    return make_photo(images, seed)[0]


@pytest.fixture(scope="module")
def model_path(networks, tmp_path_factory):
    path, faces = tmp_path_factory.mktemp("home") / "m", [(p, n) for p in PEOPLE for n in (1, 2, 3)]
    photos = [make_orl_photo(face, seed=seed) for seed, face in enumerate(faces)]
    subspan.FaceRecognizer(photos=True).fit(photos, [PEOPLE[p] for p, _ in faces]).save(path)
    return path


@pytest.fixture(autouse=True)
def _write_album(model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(model_path, "m")
    faces_by_photo = [[(1, 7)], [(5, 7), (9, 1)], [(9, 2)], [], [(2, 7), (1, 6)]]
    write_image_directory(
        Path(), [make_orl_photo(*faces, seed=20) for faces in faces_by_photo], ["album"] * 5
    )


def read_files(directory):
    paths = (p for p in Path(directory).rglob("*") if p.is_file() and p.name != MANIFEST_NAME)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def run_for_records(cli, *arguments):
    return json.loads(cli(*arguments, "--json")[1])["results"]


def write_video(path, photos):
    """Write a video that pans across each photo for one second, at 25 frames per second."""
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 25, (640, 480))
    for photo in photos:
        for frame in range(25):
            writer.write(np.dstack([np.roll(photo, frame, axis=1)] * 3))
    writer.release()


def test_identify_sort_copies_and_preserves_originals(cli):
    before = read_files("album")
    for _ in range(2):
        assert cli("identify", "m", "album", "--sort", "sorted")[0] == 0
    copies = {"Ann/0.png", "Ann/4.png", "_._Bob/4.png", "Cy/1.png", "unknown/2.png"}
    assert read_files("sorted") == {name: before[Path(name).name] for name in copies}
    assert cli("identify", "m", "album", "--sort", "album/sorted")[0] == 2
    assert read_files("album") == before


def test_identify_sort_removes_stale_copy_after_enrollment(cli):
    assert cli("identify", "m", "album/2.png", "album/0.png", "--sort", "sorted")[0] == 0
    assert cli("enroll", "m", "album/2.png", "--name", "Di")[0] == 0
    assert cli("identify", "m", "album/2.png", "--sort", "sorted")[0] == 0
    assert set(read_files("sorted")) == {"Ann/0.png", "Di/2.png"}
    assert not Path("sorted/unknown").exists()


def test_enroll_selects_face_in_group_photo(cli):
    faces = run_for_records(cli, "identify", "m", "album/1.png")
    assert sorted((face["face"], face["label"]) for face in faces) == [(1, "Cy"), (2, None)]
    command, before = ["enroll", "m", "album/1.png", "--name", "Di"], Path("m").read_bytes()
    for options, message in (([], "--face 1"), (["--face", 3], "no face 3")):
        exit_code, _, stderr = cli(*command, *options)
        assert (exit_code, message in stderr, Path("m").read_bytes()) == (2, True, before)
    assert cli(*command, "--face", 2)[0] == 0
    assert run_for_records(cli, "identify", "m", "album/2.png")[0]["label"] == "Di"


def test_group_output_can_be_renamed_and_trained_on(cli):
    before = read_files("album")
    options = "--out", "groups", "--sheet", "sheet.png", "--min-size", 1
    records = run_for_records(cli, "group", "album", *options)
    group = {(Path(face["path"]).stem, face["face"]): face["group"] for face in records}
    assert (len(group), len(set(group.values()))) == (6, 4)
    assert (group["0", 1], group["1", 2]) == (group["4", 2], group["2", 1])
    assert read_files("groups")[f"{group['0', 1]}/4.png"] == before["4.png"]
    assert np.asarray(Image.open("sheet.png")).std() > 10
    assert cli("group", "album", "--out", "groups")[0] == 2
    assert cli("group", "album", "--sheet", "album/0.png")[0] == 2
    assert read_files("album") == before
    Path("groups", group["1", 1]).rename("groups/Cy")  # who appears only in a group photo
    assert cli("train", "groups", "--photos", "-o", "new")[0] == 0
    assert subspan.load("new").identify(make_orl_photo((5, 6)))[0].label == "Cy"


def test_group_omits_small_groups_and_still_crops_group_photos(cli):
    exit_code, stdout, stderr = cli("group", "album", "--out", "groups")
    assert (exit_code, len(stdout.splitlines()), "Omitted 2 faces" in stderr) == (0, 2, True)
    assert len(list(Path("groups").iterdir())) == 2
    crops = {path.name for path in Path("groups").rglob("*.jpg")}
    assert crops == {"1-face2.jpg", "4-face2.jpg"}
    exit_code, _, stderr = cli("train", "groups", "--photos", "-o", "new")
    assert (exit_code, stderr.count("Skipped")) == (0, 1)


def test_group_accepts_crops_and_continues_after_corrupt_image(cli):
    Path("truncated.png").write_bytes(Path("album/0.png").read_bytes()[:300])
    exit_code, stdout, stderr = cli(
        "group", *sorted((DATA / "lfw").iterdir())[-4:], "truncated.png"
    )
    assert (exit_code, "truncated.png" in stderr) == (2, True)
    assert [command.split()[1] for command in stdout.splitlines()] == ["6"] * 4


def test_identify_returns_one_record_per_video_appearance(cli):
    ann, impostor = make_orl_photo((1, 7)), make_orl_photo((9, 1))  # at the same position
    write_video("album/clip.avi", [ann, impostor, make_orl_photo(), make_orl_photo((1, 6), (5, 7))])
    records = [
        r for r in run_for_records(cli, "identify", "m", "album") if r["path"].endswith("avi")
    ]
    appearances = sorted((r["start"], r["end"], r["label"]) for r in records)
    assert appearances == [(0, 0.8, "Ann"), (1, 1.8, None), (3, 3.8, "Ann"), (3, 3.8, "Cy")]
    write_video("short.avi", [ann])
    assert "from 0:00.0 to 0:00.8" in cli("identify", "m", "short.avi")[1]
    (row,) = csv.DictReader(io.StringIO(cli("identify", "m", "short.avi", "--csv")[1]))
    assert (row["label"], row["end"]) == ("Ann", "0.8")


def test_identify_continues_after_corrupt_video(cli):
    write_video("complete.avi", [make_orl_photo((1, 7))])
    content = Path("complete.avi").read_bytes()
    Path("truncated.avi").write_bytes(content[: len(content) // 2])
    Path("text.mp4").write_text("no video")
    exit_code, stdout, stderr = cli("identify", "m", "text.mp4", "truncated.avi", "album/0.png")
    assert (exit_code, stdout.count("Ann")) == (2, 2)
    assert ("text.mp4: corrupt" in stderr, "truncated.avi is corrupt or truncated" in stderr) == (
        True,
        True,
    )


def test_networks_option_overrides_environment(cli, networks, monkeypatch):
    monkeypatch.setenv("SUBSPAN_NETWORKS", "nothing")
    exit_code, _, stderr = cli("identify", "m", "album/0.png")
    assert (exit_code, "face_recognition_sface" in stderr) == (2, True)
    assert "Ann" in cli("identify", "m", "album/0.png", "--networks", networks)[1]
    assert len(json.loads(cli("info", "m", "--json")[1])["network"]) == 3


def test_identify_on_photos_and_videos_does_not_import_scikit_learn():
    write_video("clip.avi", [make_orl_photo((1, 7))])
    command = [sys.executable, "-X", "importtime", "-m", "subspan", "identify", "m", "album/0.png"]
    process = subprocess.run([*command, "clip.avi"], capture_output=True, text=True, check=True)
    assert ("cv2" in process.stderr, "sklearn" in process.stderr) == (True, False)


def test_manual_network_examples_run(cli):
    markdown = (Path(__file__).parents[2] / "docs/guide/face-recognition.md").read_text("utf-8")
    blocks = re.findall(r'```(\w+) title="With the networks"\n(.*?)^```', markdown, re.M | re.S)
    Path("album/1.png").rename("album/party.png")
    write_video("party.avi", [make_orl_photo((1, 7))])
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for command in code.splitlines() if language == "sh" else ():
            exit_code, _, stderr = cli(*shlex.split(command)[1:])
            assert exit_code == 0, stderr
    assert (len(names["groups"]), names["embeddings"].shape) == (4, (1, 128))


def test_identify_sort_copies_heic_unchanged(cli):
    pillow_heif.from_pillow(Image.open("album/0.png").convert("RGB")).save("phone.heic")
    assert cli("identify", "m", "phone.heic", "--sort", "sorted")[0] == 0
    assert read_files("sorted") == {"Ann/phone.heic": Path("phone.heic").read_bytes()}


def test_annotated_copies_and_sheets_inherit_private_mode(cli):
    shutil.copy("album/0.png", "private.png")
    Path("private.png").chmod(0o600)
    assert cli("identify", "m", "private.png", "--annotate", "annotated")[0] == 0
    assert cli("group", "private.png", "--sheet", "private-sheet.png", "--min-size", 1)[0] == 0
    assert {
        Path(p).stat().st_mode & 0o777 for p in ("annotated/private.png", "private-sheet.png")
    } == {0o600}


def test_group_outputs_inherit_private_source_directory(cli):
    Path("album").chmod(0o700)
    assert cli("group", "album", "--out", "groups", "--sheet", "sheet.png")[0] == 0
    outputs = [Path("sheet.png"), Path("groups"), *Path("groups").rglob("*")]
    assert any("-face" in path.name for path in outputs)
    assert {path.stat().st_mode & 0o077 for path in outputs} == {0}


def test_group_completes_after_process_is_killed(cli):
    arguments = ["group", "album/0.png", "album/2.png", "--out", "groups", "--min-size", "1"]
    script = "import os, subspan.cli; os.utime = lambda *_, **__: os._exit(9); subspan.cli.main()"
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 9
    assert read_files("groups")
    assert cli(*arguments)[0] == 0
    assert sorted(Path(name).name for name in read_files("groups")) == ["0.png", "2.png"]


def test_enroll_warns_if_face_matches_another_identity():
    model = subspan.load("m")
    other_label = next(name for name in model.classes_.tolist() if name != "Ann")
    with pytest.warns(UserWarning, match="looks like Ann"):
        model.enroll("album/0.png", other_label)


def test_verify_needs_no_model_and_selects_faces(cli):
    assert cli("verify", "album/0.png", "album/2.png")[0] == 1
    exit_code, _, stderr = cli("verify", "album/0.png", "album/3.png")
    assert (exit_code, "3.png has no face" in stderr) == (2, True)
    for model in ([], ["m"]):
        command = ["verify", *model, "album/2.png", "album/1.png"]
        assert [cli(*command, "--face", number)[0] for number in (1, 2, 3)] == [1, 0, 2]
    assert cli("verify", "album/4.png", "album/0.png", "--face", 2, "--face", 1)[0] == 0
    assert cli("verify", "album/0.png")[0] == cli("verify", "m", "album/0.png")[0] == 2


def test_embed_writes_same_faces_in_each_format(cli):
    expected = subspan.FaceEncoder().detect_faces("album/1.png")
    sources = "album/1.png", "album/3.png"
    for name in ("faces.json", "faces.npz", "faces.csv"):
        exit_code, _, stderr = cli("embed", *sources, "-o", name)
        assert (exit_code, "3.png" in stderr) == (0, True)
        assert sys.platform == "win32" or Path(name).stat().st_mode & 0o777 == 0o600
    records, table = json.loads(Path("faces.json").read_text())["results"], pd.read_csv("faces.csv")
    patterns = {"box": "^(left|top|width|height)$", "landmarks": "_[xy]$", "embedding": "embedding"}
    with np.load("faces.npz") as arrays:
        assert arrays["path"].tolist() == table["path"].tolist() == ["album/1.png"] * 2
        for key, pattern in patterns.items():
            values = np.array([getattr(face, key) for face in expected])
            for actual in ([r[key] for r in records], arrays[key], table.filter(regex=pattern)):
                np.testing.assert_allclose(np.reshape(np.array(actual), values.shape), values, 1e-6)
    assert cli("embed", "album/3.png")[0] == cli("embed", "album", "-o", "faces.txt")[0] == 2


def test_group_separates_upside_down_people(cli):
    photos = [np.rot90(make_orl_photo((person, 1)), 2) for person in range(11, 15)]
    write_image_directory(Path(), photos, ["flipped"] * 4)
    assert len({face["group"] for face in run_for_records(cli, "group", "flipped")}) == 4


def test_track_faces_reads_endless_frames_lazily():
    model, photos = subspan.load("m"), [make_orl_photo((1, 7)), make_orl_photo((9, 1))]
    frames = chain(photos[:1] * 2, repeat(photos[1]))
    visible = [seen for (seen,) in islice(model.track_faces(frames, frame_rate=2), 4)]
    actual = [(seen.track, seen.match.label, seen.start, seen.end) for seen in visible]
    assert actual == [(1, "Ann", 0, 0), (1, "Ann", 0, 0.5), (2, None, 1, 1), (2, None, 1, 1.5)]
    (appearance,) = model.identify_video([(3.0, photos[0]), (3.5, photos[0])])
    assert (appearance.match.label, appearance.start, appearance.end) == ("Ann", 3, 3.5)
