"""Report figures, which are drawn only when they are written."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from subspan.core.arrays import Array
from subspan.data.readers.images.decoding import GENERATED_IMAGE_COMMENT
from subspan.evaluation import plots
from subspan.utils import path_guard
from subspan.utils.files import PathLike, write_bytes
from subspan.utils.permissions import must_be_private

# The metadata marks a raster file as output, so that it is never read as a sample.
METADATA_BY_FORMAT: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Comment": GENERATED_IMAGE_COMMENT}},
    "jpg": {"pil_kwargs": {"comment": GENERATED_IMAGE_COMMENT}},
    "jpeg": {"pil_kwargs": {"comment": GENERATED_IMAGE_COMMENT}},
    "svg": {},
    "pdf": {},
}


@dataclass
class ReportFigure:
    """A lazily drawn figure.

    Attributes:
        name: The stem of its file names.
        draw: Draws the figure, with one Matplotlib Axes argument for each subplot.
        size: Width and height in inches.
        shows_images: Whether it shows samples as images, or images that are computed from them.
    """

    name: str
    title: str
    draw: Callable[..., object]
    caption: str = ""
    subplot_shape: tuple[int, int] = (1, 1)
    size: tuple[float, float] = (5.2, 3.6)
    shows_images: bool = False

    def render_formats(self, *formats: str) -> dict[str, bytes]:
        """Draw the figure once, and return its file contents by format, such as "svg"."""
        import matplotlib as mpl
        from matplotlib.figure import Figure

        # SVG keeps text as text, so a browser supplies the glyphs that Matplotlib's font lacks.
        style: Any = {"svg.fonttype": "none", "svg.hashsalt": "subspan", "font.size": 9.5}
        style["pdf.fonttype"] = 42  # TrueType, since many journals reject Type 3 fonts
        with mpl.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure, contents = Figure(self.size, layout="constrained"), {}
            self.draw(*figure.subplots(*self.subplot_shape, squeeze=False).flat)
            for suffix in formats:
                buffer = io.BytesIO()
                figure.savefig(buffer, format=suffix, dpi=150, **METADATA_BY_FORMAT[suffix])
                figure.set_layout_engine("none")
                contents[suffix] = buffer.getvalue()
        return contents

    def save_file(self, path: PathLike) -> None:
        """Write the figure to `path`, whose suffix must name a format in `METADATA_BY_FORMAT`."""
        private = self.shows_images and must_be_private(path, path_guard.get_inputs())
        write_bytes(
            path, *self.render_formats(Path(path).suffix[1:].lower()).values(), private=private
        )


def build_image_grid(
    name: str, title: str, caption: str, images: list[Array], labels: list[str], n_columns: int = 8
) -> ReportFigure:
    """Build a page-wide figure that shows a grid of `images`, with `labels` below them."""
    n_lines, (height, width) = labels[0].count("\n") + 1, images[0].shape[:2]
    row_height = (min(height / width, 2) + 0.08 + 0.17 * n_lines) * 9.3 / n_columns
    size = 10, ceil(len(images) / n_columns) * row_height + 0.1
    draw = partial(plots.plot_images, images, labels, n_columns)
    return ReportFigure(name, title, draw, caption, size=size, shows_images=True)
