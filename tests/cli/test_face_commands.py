"""The face recognition commands, on cropped faces and embeddings."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import DATA, make_blobs, make_faces, make_photo, needs_data, write_image_directory

import subspan
from subspan.data.readers.images.decoding import to_grayscale

IMAGES, NAMES = make_faces(12, 4)
NAMES = np.where(NAMES == "p0", "=[red]", NAMES)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Train on 9 of the 12 people, and return the model's directory and every image's path."""
    directory, subset = (
        tmp_path_factory.mktemp("faces"),
        (np.arange(48) < 36) & (np.arange(48) % 4 > 0),
    )
    write_image_directory(directory / "train", IMAGES[subset], NAMES[subset])
    subprocess.run(
        [sys.executable, "-m", "subspan", "train", directory / "train", "-o", directory / "m"],
        check=True,
    )
    return directory, write_image_directory(directory / "all", IMAGES, NAMES)


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copy(trained[0] / "m", tmp_path / "people.subspan")


def run_identify(cli, *arguments):
    """Run identify with --json, and return its records."""
    return json.loads(cli("identify", *arguments, "--json")[1])["results"]


def test_identify_prints_text_json_and_csv(cli, trained, model):
    paths = trained[1]
    exit_code, stdout, _ = cli("identify", model, paths[0], paths[40])
    assert (exit_code, [line.split()[1] for line in stdout.splitlines()]) == (
        0,
        ["=[red]", "unknown"],
    )
    assert cli("identify", model, paths[40], "--strict")[0] == 1
    results = run_identify(cli, model, paths[4].parent, "--top", 3)
    assert [(r["label"], len(r["candidates"])) for r in results] == [("p1", 3)] * 4
    assert (
        next(csv.DictReader(io.StringIO(cli("identify", model, paths[0], "--csv")[1])))["label"]
        == "'=[red]"
    )


def test_identify_continues_after_unreadable_image(cli, trained, model, tmp_path):
    (tmp_path / "truncated.png").write_bytes(trained[1][4].read_bytes()[:200])
    exit_code, stdout, stderr = cli(
        "identify", model, tmp_path / "truncated.png", trained[1][4], tmp_path / "missing.png"
    )
    assert exit_code == 2
    assert "p1" in stdout
    assert "truncated.png" in stderr
    assert "missing.png" in stderr


def test_identify_does_not_import_scikit_learn(trained, model):
    script = "import sys, subspan; subspan.load(sys.argv[1]).identify(sys.argv[2]); "
    script += "print('sklearn' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", script, model, trained[1][0]]).strip()
        == b"False"
    )


def test_verify_exit_code_reports_match(cli, trained, model):
    paths = trained[1]
    assert cli("verify", model, paths[40], paths[41])[0] == 0
    exit_code, stdout, _ = cli("verify", model, paths[40], paths[44], "--json")
    assert (exit_code, json.loads(stdout)["same"]) == (1, False)


def test_enroll_refit_and_remove_update_model(cli, trained, model):
    paths = trained[1]
    assert cli("enroll", model, *paths[36:39], "--name", "Zoë")[0] == 0
    assert cli("enroll", model, paths[40].parent)[0] == 0
    assert run_identify(cli, model, paths[39])[0]["candidates"][0]["label"] == "Zoë"
    assert json.loads(cli("info", model, "--json")[1])["samples_not_trained_on"] == 7
    assert cli("refit", model)[0] == cli("remove", model, "Zoë", "p1")[0] == 0
    info = json.loads(cli("info", model, "--json")[1])
    assert (info["samples_not_trained_on"], info["people"]["p10"]) == (0, 4)
    assert "p1" not in info["people"]
    before = model.read_bytes()
    assert cli("remove", model, "nobody")[0] == cli("enroll", model, paths[0])[0] == 2
    assert model.read_bytes() == before
    assert sys.platform == "win32" or model.stat().st_mode & 0o777 == 0o600


def test_concurrent_enrollments_are_all_saved(trained, model):
    command = [sys.executable, "-m", "subspan", "enroll", model]
    processes = [subprocess.Popen([*command, trained[1][i].parent]) for i in (36, 40, 44)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(subspan.load(model).classes_) == 12


def test_identify_accepts_embeddings(cli, tmp_path):
    X, y = make_blobs(120, 32, c=12)
    np.savez(tmp_path / "known.npz", X=X[:96], y=y[:96])
    np.save(tmp_path / "new.npy", X[96:])
    assert cli("train", tmp_path / "known.npz", "-o", tmp_path / "m")[0] == 0
    results = run_identify(cli, tmp_path / "m", tmp_path / "new.npy")
    assert [r["candidates"][0]["label"] for r in results] == y[96:].tolist()


def test_identify_matches_embedding_columns_by_name(cli, tmp_path):
    X, y = make_blobs(60, 16, c=10, separation=3)
    table = pd.DataFrame(X).add_prefix("f").assign(label=y)
    table.to_csv(tmp_path / "known.csv", index=False)
    table.iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    cli("train", tmp_path / "known.csv", "-o", tmp_path / "m")
    results = run_identify(cli, tmp_path / "m", tmp_path / "new.csv")
    assert [int(r["candidates"][0]["label"]) for r in results] == y.tolist()


def test_train_reads_image_list_with_numeric_column(cli, trained, tmp_path):
    pd.DataFrame({"Picture": trained[1], "person": NAMES, "age": 30}).to_csv(
        tmp_path / "list.csv", index=False
    )
    assert cli("train", tmp_path / "list.csv", "-o", tmp_path / "m")[0] == 0
    assert subspan.load(tmp_path / "m").predict(trained[1][5]) == "p1"


@needs_data
@pytest.mark.parametrize("flags", [[], ["--no-network"]])
def test_train_and_identify_detect_faces_in_photos(flags, cli, tmp_path, request):
    if not flags:
        request.getfixturevalue("networks")

    def read_face(person, number):
        return to_grayscale(DATA / "orl" / f"s{person}" / f"{number}.pgm")

    people = [(person, number) for person in range(1, 9) for number in (1, 2, 3)]
    photos = [make_photo([read_face(*key)], seed)[0] for seed, key in enumerate(people)]
    pair, centers = make_photo([read_face(2, 5), read_face(5, 5)], seed=99)
    paths = write_image_directory(
        tmp_path / "people",
        [*photos, make_photo([])[0], pair],
        [f"s{p}" for p, _ in people] + ["s1"] * 2,
    )
    exit_code, _, stderr = cli(
        "train", tmp_path / "people", "-o", tmp_path / "m", "--photos", *flags
    )
    assert exit_code == 0
    (summary,) = [line for line in stderr.splitlines() if "Skipped" in line]
    assert f"{paths[-2]} (no face), {paths[-1]} (2 faces)" in summary
    assert len(subspan.load(tmp_path / "m").gallery.labels) in (22, 23, 24)

    stdout = cli(
        "identify", tmp_path / "m", *paths[-2:], "--json", "--annotate", tmp_path / "annotated"
    )[1]
    empty, *faces = json.loads(stdout)["results"]
    assert empty["status"] == "no face"
    for record, name, center in zip(
        sorted(faces, key=lambda f: f["box"]), ("s2", "s5"), centers, strict=True
    ):
        left, top, width, height = record["box"]
        assert record["candidates"][0]["label"] == name
        assert (left + width / 2, top + height / 2) == pytest.approx(center, abs=0.25 * width)
    with Image.open(tmp_path / "annotated" / paths[-1].name) as annotated:
        assert annotated.size == (640, 480)


def test_identify_continues_after_non_image_file(cli, trained, model, tmp_path):
    (tmp_path / "notes.txt").write_text("Call the plumber.\n")
    first, second = trained[1][4], trained[1][8]
    exit_code, stdout, stderr = cli("identify", model, first, tmp_path / "notes.txt", second)
    statuses = [line.split()[1] for line in stdout.splitlines()]
    assert (exit_code, statuses, "notes.txt" in stderr) == (2, ["p1", "p2", "unreadable"], True)


def test_enroll_rejects_directory_of_several_people(cli, model, tmp_path):
    (tmp_path / "more").mkdir()
    for name, index in (("Ann", 36), ("Bob", 40), ("Cy", 44)):
        Image.fromarray(IMAGES[index]).save(tmp_path / "more" / f"{name}.png")
    before = model.read_bytes()
    exit_code, _, stderr = cli("enroll", model, tmp_path / "more")
    assert (exit_code, "--pattern '{label}.*'" in stderr, model.read_bytes()) == (2, True, before)
    assert cli("enroll", model, tmp_path / "more", "--pattern", "{label}.*")[0] == 0
    assert {"Ann", "Bob", "Cy"} < set(subspan.load(model).classes_)
    exit_code, _, stderr = cli("enroll", model, tmp_path / "more", "--name", "All")
    assert (exit_code, "do not look like one person" in stderr) == (0, True)


def test_train_warns_about_duplicate_and_mislabeled_images(cli, tmp_path):
    subset, names = [*range(4, 24), 4], [*NAMES[4:24], "p2"]
    names[11] = "p5"
    paths = write_image_directory(tmp_path / "people", IMAGES[subset], names)
    exit_code, stdout, stderr = cli("train", tmp_path / "people", "-o", tmp_path / "m")
    assert (exit_code, " of 21 samples are identified correctly" in stdout) == (0, True)
    assert f"several names: {paths[0]} (p1) and {paths[20]} (p2)" in stderr
    assert f"{paths[11]} may be mislabeled: it is under p5, but matches p3" in stderr


def test_inaccurate_recognizer_suggests_network(cli, trained, tmp_path):
    paths = write_image_directory(tmp_path / "mixed", IMAGES[:12], list("abc") * 4)
    assert "--network" in cli("train", tmp_path / "mixed", "-o", tmp_path / "m")[2]
    exit_code, _, stderr = cli("verify", tmp_path / "m", paths[0], paths[11])
    assert (exit_code, "--network" in stderr) == (1, True)
    exit_code, _, stderr = cli("verify", trained[0] / "m", paths[0], paths[11])
    assert (exit_code, "--network" in stderr) == (1, False)


def list_faces(cli, *arguments):
    return json.loads(cli("faces", *arguments, "--json")[1])["results"]


def test_wrong_enrollment_warns_and_can_be_corrected(cli, trained, model):
    path, before = trained[1][40], list_faces(cli, model)
    exit_code, _, stderr = cli("enroll", model, path, "--name", "p1")
    face = list_faces(cli, model, "p1")[-1]
    assert (face["path"], face["enrolled"]) == (str(path), True)
    assert (exit_code, f"does not look like p1: {path} (face {face['id']})" in stderr) == (0, True)
    assert cli("reassign", model, face["id"], "--name", "Di")[0] == 0
    assert cli("faces", model, "Di")[1].split() == [face["id"], "Di", "enrolled", str(path)]
    assert cli("remove", model, path)[0] == 0
    assert list_faces(cli, model) == before
    assert cli("remove", model, face["id"])[0] == 2


def test_rename_merges_only_on_request(cli, trained, model):
    assert cli("rename", model, "p1", "Ann")[0] == 0
    assert run_identify(cli, model, trained[1][4])[0]["label"] == "Ann"
    exit_code, _, stderr = cli("rename", model, "p2", "Ann")
    assert (exit_code, "--merge" in stderr) == (2, True)
    assert cli("rename", model, "p2", "Ann", "--merge")[0] == 0
    assert len(list_faces(cli, model, "Ann")) == 6


def test_train_empty_starts_model_for_enrollment(cli, trained, tmp_path):
    path, paths = tmp_path / "m", trained[1]
    assert cli("train", "-o", path)[0] == 2
    assert cli("train", "--empty", "-o", path)[0] == cli("info", path)[0] == 0
    assert run_identify(cli, path, paths[4])[0]["status"] == "unknown"
    assert cli("enroll", path, paths[4].parent)[0] == 0
    assert run_identify(cli, path, paths[4])[0]["label"] == "p1"
    assert cli("refit", path)[0] == 0
    assert json.loads(cli("info", path, "--json")[1])["samples_not_trained_on"] == 0
