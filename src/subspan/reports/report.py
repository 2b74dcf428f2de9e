"""A report of tables and figures, written as one HTML page and as separate files."""

import base64
import json
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import metadata, resources
from pathlib import Path
from typing import Any, Protocol

from subspan.reports.figures import ReportFigure
from subspan.reports.tables import ReportTable
from subspan.utils import path_guard
from subspan.utils.directories import replace_files
from subspan.utils.files import PathLike, write_bytes
from subspan.utils.messages import escape_control_characters
from subspan.utils.permissions import must_be_private

FIGURE_FORMATS = ("svg", "png", "pdf")


class ReportSection(Protocol):
    """One part of a report, such as the scores of labeled samples."""

    def format_lines(self) -> list[str]:
        """Format the section's sentences."""

    def to_dict(self) -> dict[str, Any]:
        """Return the section's entries of results.json."""

    def build_tables(self) -> list[ReportTable]:
        """Build the section's tables."""

    def build_figures(self) -> list[ReportFigure]:
        """Build the section's figures."""


@dataclass
class Report:
    """The contents of a report. The factories are called only if it is written to files.

    Attributes:
        results: The data that `--json` prints.
        figure_factory: Builds the figures of the page.
        notes: Warnings to show above the tables.
        file_factory: Builds, by file name, additional files that the page does not show.
        sources: The image files that the samples were read from, if known.
    """

    title: str
    summary: str
    results: dict[str, Any]
    tables: list[ReportTable]
    figure_factory: Callable[[], list[ReportFigure]] = list
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    file_factory: Callable[[], dict[str, bytes]] = dict
    sources: Sequence[PathLike] = ()

    def to_json(self) -> str:
        """Serialize the results, notes, settings and package versions as JSON."""
        extras = {"notes": self.notes, "settings": self.settings, "versions": get_versions()}
        return json.dumps(self.results | extras, indent=2)

    def write_files(self, output_directory: PathLike) -> Path:
        """Write report.html, results.json, and each table and figure; return the page's path.

        An earlier report's other files are removed. A report that shows images is no more readable
        than its `sources` and the inputs of the running command.
        """
        page, figures = Path(output_directory, "report.html"), self.figure_factory()
        private = self._must_be_private(page, figures)
        replace_files(page.parent, self._render_files(figures), private=private)
        return page

    def write_to_path(self, path: Path) -> Path:
        """Write only the page if `path` is an .html file, and else all files; return the page."""
        if not is_page_path(path):
            return self.write_files(path)
        figures = self.figure_factory()
        svgs = [figure.render_formats("svg")["svg"] for figure in figures]
        write_bytes(
            path, self._render_page(figures, svgs), private=self._must_be_private(path, figures)
        )
        return path

    def _must_be_private(self, page: Path, figures: list[ReportFigure]) -> bool:
        """Return whether `page` shows images that its other readers could not read."""
        shows_images = any(figure.shows_images for figure in figures)
        return shows_images and must_be_private(page, [*self.sources, *path_guard.get_inputs()])

    def _render_page(self, figures: list[ReportFigure], svgs: list[bytes]) -> bytes:
        """Render the HTML page, which embeds the figures' `svgs` and refers to no other file."""
        import jinja2

        embedded = [
            (figure, base64.b64encode(svg).decode())
            for figure, svg in zip(figures, svgs, strict=True)
        ]
        source = resources.read_text("subspan.reports", "report.html")
        page = jinja2.Template(source, autoescape=True, trim_blocks=True)
        html = page.render(report=self, figures=embedded, versions=get_versions())
        return escape_control_characters(html).encode()

    def _render_files(self, figures: list[ReportFigure]) -> dict[str, bytes]:
        """Render every file of the report in memory, and return the contents by file name."""
        files, texts = self.file_factory(), {"results.json": self.to_json()}
        for table in self.tables:
            files[f"{table.name}.csv"] = table.to_csv()
            texts[f"{table.name}.tex"] = table.to_latex()
            texts[f"{table.name}.json"] = json.dumps(table.to_records(), indent=2)
        for figure in figures:
            contents = figure.render_formats(*FIGURE_FORMATS)
            files |= {f"{figure.name}.{suffix}": content for suffix, content in contents.items()}
        files["report.html"] = self._render_page(figures, [files[f"{f.name}.svg"] for f in figures])
        return files | {name: s.encode(errors="backslashreplace") for name, s in texts.items()}


def is_page_path(path: Path) -> bool:
    """Return whether a report's output `path` names an HTML file, and not a directory."""
    return path.suffix.lower() == ".html" and not path.is_dir()


def get_versions() -> dict[str, str]:
    """Return the versions of Python, subspan and the libraries that affect results."""
    names = ("subspan", "numpy", "scipy", "scikit-learn", "pillow")
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}
