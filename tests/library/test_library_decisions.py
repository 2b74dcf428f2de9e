"""Naming, correcting and undoing, and the suggestions that follow from them."""

import numpy as np
import pytest
from drawn_photos import SKINS, find_stems, get_face, make_embedding, set_embedding, write_photo

from subspan import PhotoLibrary
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.faces import training


def test_name_face_names_its_group_and_find_combines_names(library):
    assert library.name_face("album/a.png", "Ann") == 5
    assert library.name_face("album/b.png", "Bob", face=2) == 4
    assert (find_stems(library, "ann"), find_stems(library, "Ann", "Bob")) == ("abcde", "bc")
    assert find_stems(library, "Ann", "Bob", match_any=True) == "abcdefg"
    assert library.name_face("album/a.png", " BOB ") == 1  # a correction leaves the group alone
    assert [person[:3] for person in library.list_people()] == [("Bob", 5, 5), ("Ann", 4, 4)]


def test_recognizer_matches_new_photos_and_only_suggests_doubtful_faces(library):
    library.name_face("album/a.png", "Ann")
    write_photo("album/k.png", [0])
    library.index_photos()
    set_embedding(library, get_face(library, "i"), make_embedding(0, 0.59))
    assert [get_face(library, stem).status for stem in "ki"] == ["matched", "suggested"]
    assert find_stems(library, "Ann") == "abcdek"
    assert find_stems(library, "Ann", confirmed=True) == "abcde"
    assert [face.path.stem for face in library.list_faces(name="Ann")] == list("kedcbai")


def test_eight_people_train_lmts(library, monkeypatch):
    fits, fit_lmts = [], training._fit_lmts
    monkeypatch.setattr(training, "_fit_lmts", lambda *a: fits.append(a) or fit_lmts(*a))
    people = range(len(SKINS))
    new = PhotoLibrary("new.db")
    new.index_photos(*(write_photo(f"new/{p}-{i}.png", [p]) for p in people for i in range(3)))
    for person in people[:-1]:
        faces = [face for face in new.list_faces() if face.path.stem.startswith(f"{person}-")]
        new.assign_name([face.id for face in faces[:2]], f"p{person}")
    assert [find_stems(new, f"p{p}") for p in people[:-1]] == [
        f"{p}-0{p}-1{p}-2" for p in people[:-1]
    ]
    assert fits


def test_rejection_survives_indexing_group_naming_and_renaming(library):
    library.name_face("album/a.png", "Ann", single=True)
    library.reject_name([get_face(library, "d").id], "Ann")
    write_photo("album/k.png", [0])
    library.index_photos()
    assert find_stems(library, "Ann") == "abcek"
    library.rename_person("Ann", "Anna")
    assert find_stems(library, "Anna") == "abcek"
    library.name_face("album/d.png", "Anna")
    assert find_stems(library, "Anna") == "abcdek"


def test_name_face_skips_group_members_that_rejected_the_name(library):
    library.name_face("album/i.png", "Ann")
    library.reject_name([get_face(library, "d").id], "Ann")
    assert library.name_face("album/a.png", "Ann") == 4
    assert "d" not in find_stems(library, "Ann")


def test_split_group_stays_split_after_indexing_and_naming(library):
    library.regroup_faces([get_face(library, stem).id for stem in "ad"])
    write_photo("album/k.png", [0])
    library.index_photos()
    assert [group.n_faces for group in library.list_groups()] == [4, 3, 3, 2]
    assert library.name_face("album/a.png", "Twin") == 2
    assert find_stems(library, "Twin") == "adk"


def test_regroup_faces_merges_groups_and_takes_faces_from_a_person(library):
    groups = library.list_groups()[1:]
    library.regroup_faces(f.id for group in groups for f in library.list_faces(group=group.id))
    assert [group.n_faces for group in library.list_groups()] == [7, 5]
    library.name_face("album/a.png", "Ann")
    library.regroup_faces([get_face(library, "d").id])
    assert (find_stems(library, "Ann"), get_face(library, "d").status) == ("abce", "unnamed")


def test_rename_person_merges_people_and_changes_case(library):
    library.name_face("album/a.png", "ann")
    library.name_face("album/h.png", "Cy")
    library.rename_person("ann", "Ann")
    library.rename_person("Cy", "ANN")
    assert [person[:3] for person in library.list_people()] == [("Ann", 7, 8)]


def test_undo_reverts_each_kind_of_decision_in_reverse_order(library):
    a, d, h = ([get_face(library, stem).id] for stem in "adh")
    states = []
    for decide in (
        lambda: library.regroup_faces(h),
        lambda: library.assign_name(a, "Ann"),
        lambda: library.reject_name(d, "Ann"),
        lambda: library.name_face("album/f.png", "Bob"),
        lambda: library.rename_person("Ann", "Bob"),
        lambda: library.regroup_faces(a),
        lambda: library.ignore_faces(a + h),
        lambda: library.restore_faces(h),
    ):
        states.append(library.list_faces())
        decide()
        assert library.list_faces() != states[-1]
    while states:
        library.undo_decision()
        assert library.list_faces() == states.pop()
    with pytest.raises(InvalidParameterError, match="no decision to undo"):
        library.undo_decision()


def test_invalid_names_are_rejected(library):
    for name in ("", " ", "a\nb", "\x1b[2J", "\ud800", "x" * 201, None):
        with pytest.raises(InvalidParameterError, match="A name must"):
            library.name_face("album/a.png", name)


def test_invalid_selection_raises_and_changes_nothing(library):
    before = library.list_faces()
    write_photo("new.png", [0])
    for call, message in (
        (
            lambda: library.name_face("album/b.png", "Ann"),
            r"2 faces. Pass face= with one of 1 \(box",
        ),
        (lambda: library.name_face("album/b.png", "Ann", face=3), "no face 3"),
        (lambda: library.name_face("new.png", "Ann"), "not in the library"),
        (lambda: library.assign_name(np.array([1, 999]), "Ann"), "no face with the ID 999"),
        (lambda: library.find_photos("Ann"), "'Ann' is not in the library"),
    ):
        with pytest.raises(InvalidParameterError, match=message):
            call()
    with pytest.raises(InvalidDataError, match="No face was detected"):
        library.name_face("album/j.png", "Ann")
    assert library.list_faces() == before
