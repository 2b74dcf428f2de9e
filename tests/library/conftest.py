"""A small library of drawn photos, in which person 0 has five faces, 1 has four and 2 has three."""

import pytest
from drawn_photos import ALBUM, patch_encoder, write_photo

from subspan import PhotoLibrary


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUBSPAN_LIBRARY", raising=False)
    patch_encoder(monkeypatch.setattr)
    for name, people in ALBUM.items():
        write_photo(f"album/{name}.png", people)
    library = PhotoLibrary("faces.db")
    library.index_photos("album")
    return library
