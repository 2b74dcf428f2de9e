"""Face regions in XMP: those of the Metadata Working Group (MWG), and Microsoft's.

A region's coordinates are fractions of the stored image, before its EXIF orientation is applied.
This module converts them from and to boxes in displayed pixels.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from subspan.core.arrays import Array
from subspan.exceptions import FileFormatError
from subspan.faces.detection.results import Box, clip_box

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
}
# The EXIF orientations that transpose the stored image, and that then mirror its x or its y.
TRANSPOSED, MIRRORED_X, MIRRORED_Y = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)
_EMPTY_PACKET = '<x:xmpmeta xmlns:x="{x}"><rdf:RDF xmlns:rdf="{rdf}"/></x:xmpmeta>'

type Element = Any


class Geometry(NamedTuple):
    """A photo's displayed size in pixels, and the EXIF orientation of its stored pixels."""

    width: int
    height: int
    orientation: int = 1


class FaceRegion(NamedTuple):
    """A named face in an XMP packet, with its box in displayed pixels."""

    name: str
    box: Box
    element: Element

    @property
    def is_mwg(self) -> bool:
        """Whether it is an MWG region, and not Microsoft's."""
        return bool(_select(self.element, "ancestor::mwg-rs:RegionList"))


class XmpPacket:
    """An XMP document whose face regions can be listed and edited. All other content is kept."""

    def __init__(self, content: bytes, geometry: Geometry) -> None:
        from lxml import etree

        self._is_new = not (content := content.rstrip(b"\0 \t\r\n"))
        content = content or _EMPTY_PACKET.format_map(NAMESPACES).encode()
        try:
            self._root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
        except etree.XMLSyntaxError as error:
            raise FileFormatError(f"invalid XML ({error.msg})") from None
        if self._root.getroottree().docinfo.doctype or not _select(self._root, "//rdf:RDF"):
            raise FileFormatError("not XMP: expected an rdf:RDF element, and no DOCTYPE")
        self._geometry = geometry
        # Some programs apply regions to the displayed image, and record its size to say so.
        for size in _select(self._root, "//mwg-rs:AppliedToDimensions"):
            with suppress(ValueError):
                width, height = (float(_get_field(size, f"stDim:{side}")) for side in "wh")
                is_displayed = (width - height) * (geometry.width - geometry.height) > 0
                if is_displayed and geometry.orientation in TRANSPOSED:
                    self._geometry = geometry._replace(orientation=1)

    def list_regions(self) -> list[FaceRegion]:
        """List the face regions that have a name and a valid area inside the photo."""
        regions, (width, height, _) = [], self._geometry
        for element, name, corners in self._iter_stored_regions():
            if name and (np.abs(corners) <= 2).all():  # also rejects NaN
                first, second = np.sort(self._convert_to_displayed(corners), axis=0)
                box = clip_box(complex(*first), complex(*second), width, height)
                regions += [FaceRegion(name, box, element)] if min(box[2:]) > 0 else []
        return regions

    def remove_region(self, region: FaceRegion) -> None:
        """Remove a region that `list_regions` returned."""
        region.element.getparent().remove(region.element)

    def add_region(self, name: str, box: Box) -> None:
        """Append an MWG face region."""
        corners = self._convert_to_stored(np.cumsum([box[:2], box[2:]], axis=0))
        values = *corners.mean(axis=0), *np.ptp(corners, axis=0)
        region = _add_structure(self._get_or_create_list(), "rdf:li")
        _add_fields(region, "mwg-rs", Name=name, Type="Face")
        area = {key: f"{value:.6f}" for key, value in zip("xywh", values, strict=True)}
        _add_fields(_add_structure(region, "mwg-rs:Area"), "stArea", **area, unit="normalized")

    def encode_document(self) -> bytes:
        """Serialize the document as UTF-8."""
        from lxml import etree

        if self._is_new:
            etree.indent(self._root, " ")
        return etree.tostring(self._root.getroottree(), encoding="utf-8") + b"\n"

    def _iter_stored_regions(self) -> Iterator[tuple[Element, str, Array]]:
        """Yield each well-formed face region's element, name and two corners, shape (2, 2)."""
        for element in _select(self._root, "//mwg-rs:RegionList/*/rdf:li"):
            is_face = _get_field(element, "mwg-rs:Type") in ("Face", "")
            for area in _select(element, "(. | rdf:Description)/mwg-rs:Area") if is_face else ():
                with suppress(ValueError):
                    x, y, w, h = (float(_get_field(area, f"stArea:{key}")) for key in "xywh")
                    corners = np.array([[x - w / 2, y - h / 2], [x + w / 2, y + h / 2]])
                    yield element, _get_field(element, "mwg-rs:Name"), corners
        for element in _select(self._root, "//MPRI:Regions/*/rdf:li"):
            with suppress(ValueError):
                x, y, w, h = map(float, _get_field(element, "MPReg:Rectangle").split(","))
                corners = np.array([[x, y], [x + w, y + h]])
                yield element, _get_field(element, "MPReg:PersonDisplayName"), corners

    def _convert_to_displayed(self, points: Array) -> Array:
        """Map (x, y) points from fractions of the stored image to displayed pixels."""
        return self._mirror_points(self._transpose_points(points)) * self._geometry[:2]

    def _convert_to_stored(self, points: Array) -> Array:
        """Map (x, y) points from displayed pixels to fractions of the stored image."""
        return self._transpose_points(self._mirror_points(points / self._geometry[:2]))

    def _transpose_points(self, points: Array) -> Array:
        """Swap x and y if the orientation does."""
        return points[..., ::-1] if self._geometry.orientation in TRANSPOSED else points

    def _mirror_points(self, points: Array) -> Array:
        """Mirror each fractional coordinate that the orientation mirrors."""
        mask = [self._geometry.orientation in codes for codes in (MIRRORED_X, MIRRORED_Y)]
        return np.where(mask, 1 - points, points)

    def _get_or_create_list(self) -> Element:
        """Return the rdf:Bag of MWG regions, after creating whichever ancestors are missing."""
        if bags := _select(self._root, "//mwg-rs:RegionList/*"):
            return bags[0]
        if existing := _select(self._root, "//mwg-rs:Regions | //mwg-rs:Regions/rdf:Description"):
            regions = existing[-1]
        else:
            parent = _select(self._root, "//rdf:RDF")[0]
            description = _add_element(parent, "rdf:Description", "mwg-rs", "stArea", "stDim")
            description.set(_qualify_name("rdf:about"), _get_field(parent, "rdf:about"))
            regions = _add_structure(description, "mwg-rs:Regions")
            width, height = map(str, self._transpose_points(np.array(self._geometry[:2])))
            size = _add_structure(regions, "mwg-rs:AppliedToDimensions")
            _add_fields(size, "stDim", w=width, h=height, unit="pixel")
        return _add_element(_add_element(regions, "mwg-rs:RegionList"), "rdf:Bag")


def _select(element: Element, path: str) -> list[Element]:
    """Evaluate an XPath that uses the prefixes of `NAMESPACES`."""
    return element.xpath(path, namespaces=NAMESPACES)


def _get_field(structure: Element, name: str) -> str:
    """Return a field's text, or "". RDF allows an element or an attribute, nested or not."""
    path = f"string((. | rdf:Description)/{name} | (. | rdf:Description)/@{name})"
    return str(structure.xpath(path, namespaces=NAMESPACES)).strip()


def _qualify_name(name: str) -> str:
    """Convert prefix:name to lxml's {namespace}name."""
    prefix, local_name = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local_name}"


def _add_element(parent: Element, name: str, *other_prefixes: str) -> Element:
    """Append and return the element prefix:name, declaring its prefix and `other_prefixes`."""
    from lxml import etree

    declared = {prefix: NAMESPACES[prefix] for prefix in (name.split(":")[0], *other_prefixes)}
    return etree.SubElement(parent, _qualify_name(name), nsmap=declared)


def _add_structure(parent: Element, name: str) -> Element:
    """Append and return an element whose children are fields."""
    structure = _add_element(parent, name)
    structure.set(_qualify_name("rdf:parseType"), "Resource")
    return structure


def _add_fields(structure: Element, prefix: str, **values: str) -> None:
    """Append a text field in the namespace of `prefix` for each of `values`."""
    for key, value in values.items():
        _add_element(structure, f"{prefix}:{key}").text = value
