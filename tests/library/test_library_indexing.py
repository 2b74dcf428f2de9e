"""Incremental indexing, and the decisions that must survive it."""

import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from drawn_photos import draw_photo, find_stems, get_face, write_photo
from PIL import Image

from subspan import FaceEncoder, PhotoLibrary
from subspan.library import indexing
from subspan.library.media import encode_preview


def fail_on_call(*_, **__):
    raise AssertionError("Unexpected call.")


def test_index_photos_groups_faces_and_preserves_originals(library):
    before = {path: path.read_bytes() for path in Path("album").iterdir()}
    assert [group.n_faces for group in library.list_groups()] == [5, 4, 3]
    assert [group.n_faces for group in library.list_groups(min_size=1)] == [5, 4, 3, 1]
    report = PhotoLibrary("other.db").index_photos("album", "album/a.png")
    assert (report.n_new, report.n_known, report.n_faces, report.errors) == (10, 0, 13, [])
    assert {path: path.read_bytes() for path in Path("album").iterdir()} == before
    assert {path.name for path in Path().iterdir()} == {"album", "faces.db", "other.db"}
    assert os.name != "posix" or library.path.stat().st_mode & 0o777 == 0o600


def test_index_photos_does_not_read_unchanged_files(library, monkeypatch):
    monkeypatch.setattr(indexing, "hash_file", fail_on_call)
    monkeypatch.setattr(FaceEncoder, "_load_networks", fail_on_call)
    report = library.index_photos()
    assert (report.n_new, report.n_known) == (0, 10)


def test_index_photos_follows_moves_and_duplicates_without_decoding(library, monkeypatch):
    library.name_face("album/h.png", "Cy")
    monkeypatch.setattr(indexing, "extract_content", fail_on_call)
    Path("album").rename("moved")
    shutil.copy("moved/h.png", "moved/z.png")
    report = library.index_photos("moved")
    assert (report.n_new, report.n_known, report.n_missing) == (0, 11, 0)
    assert library.find_photos("Cy") == [Path(f"moved/{stem}.png").absolute() for stem in "eghz"]
    assert library.list_people()[0].n_photos == 3


def test_groups_grow_and_keep_their_ids(library):
    before = library.list_groups()
    for stem, people in {"k": [2, 3], "l": [3]}.items():
        write_photo(f"album/{stem}.png", people)
        library.index_photos()
    sizes = dict(library.list_groups())
    assert [sizes.pop(group.id) for group in before] == [5, 4, 4]
    assert list(sizes.values()) == [3]


def test_missing_files_are_hidden_until_they_return_or_are_pruned(library):
    library.name_face("album/i.png", "Secret name")
    Path("album/i.png").rename("i.png")
    assert (library.index_photos().n_missing, library.list_people()) == (1, [])
    Path("i.png").rename("album/i.png")
    library.index_photos()
    assert find_stems(library, "Secret name") == "i"
    Path("album/i.png").unlink()
    library.index_photos(prune=True)
    assert b"Secret name" not in library.path.read_bytes()
    assert len(library.list_faces()) == 12


def test_decisions_and_undo_follow_an_edited_photo(library):
    library.name_face("album/a.png", "Ann", single=True)
    library.reject_name([get_face(library, "b").id], "Ann")
    library.name_face("album/b.png", "Bob", face=2, single=True)
    Image.open("album/b.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("album/b.png")
    assert library.index_photos().n_new == 1
    assert [face.status for face in library.list_faces("album/b.png")] == ["confirmed", "unnamed"]
    assert find_stems(library, "Ann") == "acde"
    library.undo_decision()
    assert [person.name for person in library.list_people()] == ["Ann"]


def test_decisions_follow_a_photo_that_is_moved_and_saved_again(library):
    library.ignore_faces([get_face(library, "a").id])
    Image.open("album/a.png").save("album/z.png", compress_level=0)
    Path("album/a.png").unlink()
    assert library.index_photos().n_new == 1
    assert get_face(library, "z").status == "ignored"


def test_later_decision_wins_when_an_edit_is_reverted(library):
    original = Path("album/i.png").read_bytes()
    library.name_face("album/i.png", "Before")
    Image.open("album/i.png").resize((300, 200)).save("album/i.png")
    library.index_photos()
    library.name_face("album/i.png", "After")
    Path("album/i.png").write_bytes(original)
    library.index_photos()
    assert get_face(library, "i").name == "After"


def test_decision_survives_indexing_of_a_partially_written_edit(library):
    library.name_face("album/i.png", "Di")
    edited = Image.open("album/i.png").resize((300, 200))
    Path("album/i.png").write_bytes(b"\x89PNG")
    assert len(library.index_photos().errors) == 1
    edited.save("album/i.png")
    library.index_photos()
    assert get_face(library, "i").status == "confirmed"


def test_replaced_photo_of_another_person_inherits_nothing(library):
    library.name_face("album/i.png", "Di")
    write_photo("album/i.png", [4])
    library.index_photos()
    assert get_face(library, "i").status == "unnamed"


def test_corrupt_files_are_reported_once_and_do_not_stop_indexing(library):
    Path("album/cut.png").write_bytes(Path("album/a.png").read_bytes()[:200])
    Path("album/text.mp4").write_text("no video")
    Path("album/notes.bin").write_text("not a photo")
    Image.fromarray(np.full((9, 9), np.nan, np.float32)).save("album/nan.tif")
    write_photo("album/k.png", [0])
    report = library.index_photos()
    assert (report.n_new, len(report.errors)) == (1, 3)
    assert "cut.png: corrupt" in report.errors[0]
    assert library.index_photos().errors == []


def test_interrupted_indexing_resumes_where_it_stopped(library):
    def interrupt_after_four(items, *_):
        for index, item in enumerate(items):
            if index == 4:
                raise KeyboardInterrupt
            yield item

    resumed = PhotoLibrary("resumed.db")
    with pytest.raises(KeyboardInterrupt):
        resumed.index_photos("album", progress=interrupt_after_four)
    report = resumed.index_photos()
    assert (report.n_new, report.n_known) == (6, 4)
    assert resumed.list_groups() == library.list_groups()


@pytest.mark.parametrize("suffix", ["mp4", "mts"])
def test_video_has_one_face_per_person_with_its_frame(library, suffix, monkeypatch):
    monkeypatch.setattr("subspan.faces.video.SEEK_MARGIN_SECONDS", 2)
    path = Path(f"album/v.{suffix}")
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 5, {"crf": "5", "g": "7"}, width=240, height=160)
        for second, person in enumerate([0, 0, 0, 2, 2]):
            frame = av.VideoFrame.from_image(draw_photo([person], second))
            for _ in range(5):
                frame.pts = None
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    library.index_photos()
    first, second = library.list_faces(path)
    assert 0 <= first.time <= 2 < second.time <= 4
    library.name_face("album/h.png", "Cy")
    assert find_stems(library, "Cy") == "eghv"
    assert library.export_xmp().paths == [Path(f"album/{s}.png.xmp").absolute() for s in "egh"]
    Path("frame.jpg").write_bytes(encode_preview(path, second.time, 480))
    expected = np.asarray(draw_photo([2], round(second.time)), float)
    assert np.abs(np.asarray(Image.open("frame.jpg")) - expected).mean() < 5


@pytest.mark.parametrize("has_mount_point", [False, True])
def test_prune_keeps_decisions_on_an_unmounted_drive(library, has_mount_point):
    library.index_photos(write_photo("drive/k.png", [4]).parent, write_photo("single.png", [5]))
    library.name_face("drive/k.png", "Ed")
    Path("drive").rename("unmounted")
    if has_mount_point:
        Path("drive").mkdir()
    Path("album/i.png").unlink()
    Path("single.png").unlink()
    with pytest.warns(UserWarning, match="Did not prune .*drive"):
        report = library.index_photos(prune=True)
    assert (report.n_pruned, report.n_missing) == (2, 1)
    Path("unmounted").replace("drive")
    library.index_photos()
    assert find_stems(library, "Ed") == "k"


def test_prune_follows_a_move_into_a_source_that_was_not_passed(library):
    library.name_face("album/i.png", "Di")
    Path("album/i.png").rename("album/moved.png")
    library.index_photos(write_photo("other/k.png", [4]).parent, prune=True)
    assert find_stems(library, "Di") == "moved"
