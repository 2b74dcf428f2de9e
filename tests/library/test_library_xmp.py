"""Import and export of face regions, checked with ExifTool where it is installed."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from drawn_photos import draw_photo, find_stems, get_face
from PIL import ExifTags, Image, ImageOps

from subspan import PhotoLibrary
from subspan.library.xmp import NAMESPACES, Geometry, XmpPacket

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
MARKUP_NAME = "Zoë <b>&\"'"


def run_exiftool(*arguments):
    return subprocess.run(["exiftool", *arguments], capture_output=True, check=True).stdout


def make_packet(*regions, other=""):
    """Return XMP with MWG regions, each (name, x, y, w, h), in RDF's attribute syntax."""
    items = "".join(
        f'<rdf:li><rdf:Description mwg-rs:Name="{name}" mwg-rs:Type="Face"><mwg-rs:Area '
        f'stArea:x="{x}" stArea:y="{y}" stArea:w="{w}" stArea:h="{h}"/></rdf:Description></rdf:li>'
        for name, x, y, w, h in regions
    )
    prefixes = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    return (
        f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta {prefixes}><rdf:RDF>'
        f'<rdf:Description rdf:about="">{other}<mwg-rs:Regions rdf:parseType="Resource">'
        f"<mwg-rs:RegionList><rdf:Bag>{items}</rdf:Bag></mwg-rs:RegionList></mwg-rs:Regions>"
        '</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def make_region(name, face):
    left, top, width, height = np.divide(face.box, [240, 160, 240, 160])
    return name, left + width / 2, top + height / 2, 1.3 * width, 1.3 * height


def read_names(path):
    return [r.name for r in XmpPacket(Path(path).read_bytes(), Geometry(240, 160)).list_regions()]


@needs_exiftool
def test_exiftool_reads_exported_regions_in_stored_coordinates(library):
    """MWG's areas refer to the pixels as they are stored, so they must crop the face from those."""
    paths = [Path(f"rotated/{orientation}.png") for orientation in range(1, 9)]
    paths[0].parent.mkdir()
    for orientation, path in enumerate(paths, 1):
        photo = draw_photo([4, 5], orientation)
        photo.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
        stored, exif = ImageOps.exif_transpose(photo), Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        stored.save(path, exif=exif)
    library.index_photos("rotated")
    library.name_face(paths[0], MARKUP_NAME, face=1)
    assert len(library.export_xmp().paths) == 8
    output = run_exiftool("-j", "-struct", "-validate", "-RegionInfo", *(f"{p}.xmp" for p in paths))
    for path, record in zip(paths, json.loads(output), strict=True):
        stored, (region,) = Image.open(path), record["RegionInfo"]["RegionList"]
        assert (record["Validate"], region["Name"], region["Type"]) == ("OK", MARKUP_NAME, "Face")
        size = {"W": stored.width, "H": stored.height, "Unit": "pixel"}
        assert record["RegionInfo"]["AppliedToDimensions"] == size
        rows, columns = np.nonzero((np.asarray(stored) == (255, 230, 213)).all(axis=2))
        center = (columns.min() + columns.max()) / 2, (rows.min() + rows.max()) / 2
        area = np.multiply([region["Area"][key] for key in "XYWH"], 2 * stored.size)
        np.testing.assert_allclose(area, [*center, np.ptp(columns), np.ptp(rows)], atol=4)
    imported = PhotoLibrary("imported.db")
    assert imported.index_photos("rotated").n_tags == 8
    assert {face.number for face in imported.list_faces(name=MARKUP_NAME)} == {1}


@needs_exiftool
def test_regions_that_exiftool_embeds_in_a_rotated_jpeg_are_imported(library):
    draw_photo([5, 6]).rotate(90, expand=True).save("phone.jpg", quality=100, subsampling=0)
    area = "{X=0.52,Y=0.25,W=0.45,H=0.3,Unit=normalized}"  # the top of the stored image
    mwg = f"-RegionInfo={{RegionList=[{{Area={area},Name=Right,Type=Face}}]}}"
    microsoft = "-RegionInfoMP={Regions=[{Rectangle=0.3|,0.6|,0.45|,0.3,PersonDisplayName=Left}]}"
    run_exiftool("-overwrite_original", "-Orientation#=6", mwg, microsoft, "phone.jpg")
    assert library.index_photos("phone.jpg").n_tags == 2
    assert [face.name for face in library.list_faces("phone.jpg")] == ["Left", "Right"]


def test_export_keeps_other_content_and_is_idempotent(library):
    other = '<!-- a note --><e:Rating xmlns:e="urn:example">5</e:Rating>'
    Path("album/b.xmp").write_bytes(make_packet(("Behind", 0.1, 0.1, 0.1, 0.1), other=other))
    library.name_face("album/b.png", "Ann", face=1)
    assert Path("album/b.xmp").absolute() in library.export_xmp().paths
    content = Path("album/b.xmp").read_text("utf-8")
    assert all(text in content for text in (other, "<?xpacket begin", "<?xpacket end"))
    assert (read_names("album/b.xmp"), Path("album/b.png.xmp").exists()) == (
        ["Behind", "Ann"],
        False,
    )
    assert library.export_xmp().paths == []


def test_sidecar_of_a_raw_twin_is_not_used(library):
    Path("album/i.cr2").touch()
    Path("album/i.xmp").write_bytes(make_packet())
    library.name_face("album/i.png", "Di")
    assert [path.name for path in library.export_xmp().paths] == ["i.png.xmp"]


def test_imported_tag_does_not_revert_a_correction_and_is_replaced_on_export(library):
    sidecar = Path("album/i.png.xmp")
    sidecar.write_bytes(make_packet(make_region("Wrong", get_face(library, "i"))))
    assert library.index_photos().n_tags == 1
    library.name_face("album/i.png", "Di")
    sidecar.write_bytes(sidecar.read_bytes() + b"\n")
    assert (library.index_photos().n_tags, get_face(library, "i").name) == (0, "Di")
    library.export_xmp()
    assert read_names(sidecar) == ["Di"]
    library.reject_name([get_face(library, "i").id], "Di")
    library.export_xmp()
    assert read_names(sidecar) == []


def test_later_conflicting_tag_is_neither_imported_nor_removed(library):
    library.name_face("album/i.png", "Di")
    Path("album/i.png.xmp").write_bytes(make_packet(make_region("Eve", get_face(library, "i"))))
    library.index_photos()
    with pytest.warns(UserWarning, match="tagged Di as Eve"):
        library.export_xmp()
    assert (get_face(library, "i").name, read_names("album/i.png.xmp")) == ("Di", ["Eve", "Di"])


def test_exported_match_is_not_imported_as_a_decision(library):
    library.name_face("album/a.png", "Ann", single=True)
    assert len(library.export_xmp().paths) == 5
    assert library.index_photos().n_tags == 0
    assert find_stems(library, "Ann", confirmed=True) == "a"
    library.export_xmp(confirmed=True)
    assert (read_names("album/a.png.xmp"), read_names("album/d.png.xmp")) == (["Ann"], [])


def test_tag_without_a_detected_face_is_kept_and_malformed_regions_are_skipped(library):
    invalid = [("NaN", "nan", 0, 1, 1), ("Text", "x", 0, 1, 1), ("Outside", 1.5, 0.5, 0.1, 0.1)]
    Path("album/j.png.xmp").write_bytes(make_packet(("Di", 0.5, 0.5, 0.2, 0.3), *invalid))
    assert library.index_photos().n_tags == 1
    assert (find_stems(library, "Di"), get_face(library, "j").box) == ("j", (96, 56, 48, 48))


@pytest.mark.parametrize(
    "content",
    [make_packet()[:150], b"<html/>", b'<!DOCTYPE x [<!ENTITY e "e">]>' + make_packet()],
    ids=["truncated", "not-xmp", "doctype"],
)
def test_invalid_sidecar_is_reported_and_never_overwritten(library, content):
    Path("album/a.png.xmp").write_bytes(content)
    library.name_face("album/a.png", "Ann")
    for report in (library.index_photos(), export := library.export_xmp()):
        assert ["a.png.xmp: " in message for message in report.errors] == [True]
    assert (len(export.paths), Path("album/a.png.xmp").read_bytes()) == (4, content)


def test_export_skips_changed_photo_and_inherits_private_mode(library):
    library.name_face("album/h.png", "Cy")
    draw_photo([0]).save("album/e.png")
    Path("album/h.png").chmod(0o600)
    report = library.export_xmp()
    assert [path.name for path in report.paths] == ["g.png.xmp", "h.png.xmp"]
    assert "e.png has changed" in report.errors[0]
    assert report.paths[1].stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("mode", "expected"), [(0o644, 0o600), (0o640, 0o640)])
def test_existing_sidecar_of_a_private_photo_is_not_left_public(library, mode, expected):
    library.name_face("album/i.png", "Di")
    (sidecar := Path("album/i.png.xmp")).write_bytes(make_packet())
    sidecar.chmod(mode)
    Path("album/i.png").chmod(0o640)
    library.export_xmp()
    assert (read_names(sidecar), sidecar.stat().st_mode & 0o777) == (["Di"], expected)


@pytest.mark.parametrize("has_stranger", [True, False])
def test_exported_region_follows_its_face_in_a_flipped_photo(library, has_stranger):
    photo = draw_photo([4, 5])
    if not has_stranger:
        photo.paste("white", (120, 0, 240, 160))
    photo.save("album/k.png")
    library.index_photos()
    library.name_face("album/k.png", "Ed", face=1)
    library.export_xmp()
    ImageOps.mirror(photo).save("album/k.png")
    assert library.index_photos().n_tags == 0
    (face,) = library.list_faces(name="Ed")
    library.export_xmp()
    packet = XmpPacket(Path("album/k.png.xmp").read_bytes(), Geometry(240, 160))
    (region,) = packet.list_regions()
    np.testing.assert_allclose(region.box, face.box, atol=1)


def test_correction_of_an_undetected_tag_survives_a_resize(library):
    Path("album/j.png.xmp").write_bytes(make_packet(("Ann", 0.7, 0.5, 0.2, 0.3)))
    library.index_photos()
    library.name_face("album/j.png", "Bob")
    Image.open("album/j.png").reduce(2).save("album/j.png")
    library.index_photos()
    assert [face.name for face in library.list_faces("album/j.png")] == ["Bob"]


def test_undo_keeps_a_tag_that_was_imported_after_the_action(library):
    library.regroup_faces([(face := get_face(library, "i")).id])
    Path("album/i.png.xmp").write_bytes(make_packet(make_region("Di", face)))
    library.index_photos()
    library.undo_decision()
    library.export_xmp()
    assert (find_stems(library, "Di"), read_names("album/i.png.xmp")) == ("i", ["Di"])
