"""Directory names and file copies for sorting photos by identity."""

import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from subspan.data.dataset import ignore_progress
from subspan.faces.photo_sorting import (
    build_directory_names,
    copy_to_directory,
    sort_copies,
    sort_links,
)


@given(st.lists(st.text(min_size=1, max_size=6), unique=True))
@example(["..", ".", "../x", "a/b", "a_b", "Ann", "ann", "Unknown", "NUL", "c:", " ", "é" * 300])
def test_build_directory_names_returns_safe_unique_names(labels):
    names = list(build_directory_names(labels).values())
    assert len({name.casefold() for name in names}) == len(labels) + 1
    for name in names:
        assert not set(name) & set("/\\:\0\n")
        assert name == name.strip(". ") != "NUL"
        assert 0 < len(name.encode()) < 255


def test_copy_to_directory_neither_overwrites_nor_duplicates(tmp_path):
    for directory in ("a", "b", "a"):
        (tmp_path / directory).mkdir(exist_ok=True)
        (tmp_path / directory / "x.jpg").write_text(directory)
        copy_to_directory(tmp_path / "out", tmp_path / directory / "x.jpg")
    copies = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert copies == {"x.jpg": "a", "x-2.jpg": "b"}


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
def test_copy_to_directory_preserves_mtime_and_private_mode(tmp_path):
    source = tmp_path / "x.jpg"
    source.touch(0o600)
    os.utime(source, (10**9, 10**9))
    copy_to_directory(tmp_path / "out", source)
    status = (tmp_path / "out" / "x.jpg").stat()
    assert (status.st_mtime, status.st_mode & 0o777) == (10**9, 0o600)


def list_sorted_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.glob("*/*"))


def test_sort_copies_removes_only_its_own_unmodified_stale_copies(tmp_path):
    a, b, c = sources = [tmp_path / f"{name}.jpg" for name in "abc"]
    for source in sources:
        source.write_text(source.name)
    output = tmp_path / "out"
    sort_copies(output, dict.fromkeys(sources, ("unknown",)), ignore_progress)
    (output / "unknown/b.jpg").write_text("edited")
    copy_to_directory(output / "Favorites", a)
    sort_copies(output, {a: ["Ann"], b: ["Ann"]}, ignore_progress)
    expected = ["Ann/a.jpg", "Ann/b.jpg", "Favorites/a.jpg", "unknown/b.jpg", f"unknown/{c.name}"]
    assert list_sorted_files(output) == expected


def test_sort_links_numbers_equal_names_and_keeps_other_files(tmp_path):
    first, second, output = tmp_path / "1/x.jpg", tmp_path / "2/x.jpg", tmp_path / "out"
    sort_links(output, {first: ["Ann", "Bob"], second: ["Ann", "Cy"]})
    assert [(output / "Ann" / name).readlink() for name in ("x.jpg", "x-2.jpg")] == [first, second]
    (output / "Bob/x.jpg").unlink()
    (output / "Bob/x.jpg").write_text("the user's file")
    sort_links(output, {second: ["Ann"]})
    assert list_sorted_files(output) == ["Ann/x-2.jpg", "Bob/x.jpg"]
    assert not (output / "Cy").exists()
