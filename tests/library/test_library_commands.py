"""The `library` commands, and the examples in their guide."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from drawn_photos import write_photo
from samples import DATA, make_photo, needs_data, write_image_directory

import subspan
from subspan.data.readers.images.decoding import to_grayscale


def test_name_find_people_and_undo(library, cli):
    assert cli("library", "name", "album/h.png", "--name", "Cy")[:2] == (
        0,
        "Named 3 faces as Cy.\n",
    )
    assert cli("library", "name", "album/i.png", "--name", "[red]Di")[0] == 0
    expected = [str(Path(f"album/{stem}.png").absolute()) for stem in "egh"]
    assert cli("library", "find", "Cy") == (0, "\n".join(expected) + "\n", "")
    assert json.loads(cli("library", "find", "Cy", "--json")[1]) == {"results": expected}
    assert cli("library", "find", "Cy", "[red]Di") == (1, "", "")
    assert cli("library", "people")[1] == "Cy  3 photos\n[red]Di  1 photo\n"
    assert cli("library", "undo")[1] == "Undone: Named 1 face as [red]Di.\n"
    assert cli("library", "find", "[red]Di")[0] == 2
    assert "Pass --face with" in cli("library", "name", "album/b.png", "--name", "Ann")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_find_prints_file_name_bytes(library, capfdbinary):
    from subspan.cli.commands.library import find_photos

    path = Path("album/i.png").rename(os.fsdecode(b"album/caf\xe9.png"))
    library.index_photos()
    library.name_face(path, "Di")
    find_photos(["Di"])
    sys.stdout.flush()
    assert capfdbinary.readouterr().out == os.fsencode(path.absolute()) + b"\n"


def test_index_reports_counts_errors_and_missing_files(library, cli):
    write_photo("album/k.png", [0, 1])
    Path("album/j.png").unlink()
    Path("album/empty.jpg").touch()
    exit_code, stdout, stderr = cli("library", "index")
    assert (exit_code, "1 new file with 2 faces; 9" in stdout) == (2, True)
    assert ("empty.jpg: corrupt" in stderr, "1 missing file" in stderr) == (True, True)
    assert cli("library", "index", "absent", "--library", "new.db")[0] == 2
    assert not Path("new.db").exists()


def test_export_links_follow_corrections_and_are_not_indexed_twice(library, cli):
    library.name_face("album/h.png", "../Cy")
    assert cli("library", "export", "--links", "album/people")[0] == 0
    assert Path("album/people/_._Cy/e.png").readlink() == Path("album/e.png").absolute()
    assert library.index_photos().n_known == 10
    library.rename_person("../Cy", "Cy")
    assert cli("library", "export", "--links", "album/people")[0] == 0
    assert sorted(map(str, Path("album/people").glob("[!.]*/*"))) == [
        f"album/people/Cy/{stem}.png" for stem in "egh"
    ]


def test_export_refuses_to_overwrite_other_files(library, cli):
    assert "no named face" in cli("library", "export", "--model", "new.subspan")[2]
    library.name_face("album/a.png", "Ann")
    for options in ([], ["--model", "faces.db", "--force"], ["--model", "album/a.png"]):
        assert cli("library", "export", *options)[0] == 2
    assert len(library.find_photos("Ann")) == 5


@needs_data
def test_guide_examples_run_with_the_networks(networks, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faces = [[(1, 1)], [(5, 1), (1, 2)], [(1, 3)], [(5, 2)]]
    photos = [
        make_photo([to_grayscale(DATA / f"orl/s{s}/{n}.pgm") for s, n in each], 20)[0]
        for each in faces
    ]
    paths = write_image_directory(Path(), photos, ["Pictures"] * 4)
    shutil.move(paths[0], "Pictures/ann.png")
    shutil.move(paths[1], "Pictures/party.png")
    markdown = (Path(__file__).parents[2] / "docs/guide/photo-library.md").read_text("utf-8")
    blocks = re.findall(r'```(\w+) title="With the networks"\n(.*?)^```', markdown, re.M | re.S)
    namespace = {}
    for language, code in blocks:
        if language == "python":
            exec(code, namespace)
        for line in code.splitlines() if language == "sh" else ():
            if "review" not in (arguments := shlex.split(line, comments=True)[1:]):
                exit_code, _, stderr = cli(*arguments)
                assert exit_code == 0, stderr
    assert [path.name for path in namespace["together"]] == ["party.png"]
    assert subspan.load("family.subspan").identify("Pictures/3.png")[0].label == "Bob"


def test_remove_hides_a_directory_until_it_is_indexed_again_or_pruned(library, cli):
    photo = write_photo("album2/k.png", [4])
    Path("album2/link.png").symlink_to(write_photo("elsewhere/l.png", [4]))
    library.index_photos("album2")
    library.name_face(photo, "Secret name")
    assert "is inside" in cli("library", "remove", "album2", "album/a.png")[2]
    assert "is not in the library" in cli("library", "remove", "absent")[2]
    assert cli("library", "remove", "album2")[:2] == (0, "Removed 2 files from faces.db.\n")
    assert (library.index_photos().n_known, library.list_people()) == (10, [])
    library.index_photos("album2")
    assert len(library.find_photos("Secret name", confirmed=True)) == 2
    library.remove_photos("album2")
    library.index_photos(prune=True)
    assert (b"Secret name" in library.path.read_bytes(), photo.exists()) == (False, True)


def test_export_links_makes_directories_private_when_a_photo_is(library):
    library.name_face("album/h.png", "Cy")
    library.export_links("people")
    Path("album/h.png").chmod(0o600)
    library.export_links("people")
    assert Path("people/Cy").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("module", ["flask", "waitress", "lxml"])
def test_review_names_the_missing_extra(library, cli, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "`library` extra" in cli("library", "review", "--no-browser")[2]
