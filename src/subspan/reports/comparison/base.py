"""The tables and figures that the per-class and the biometric report have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from subspan.data.dataset import format_count
from subspan.evaluation import plots
from subspan.evaluation.face_methods import EmbeddingMethod
from subspan.evaluation.grid_search import Grid
from subspan.evaluation.results import Comparison, Result, format_count_range
from subspan.evaluation.split_files import iter_split_csv_chunks
from subspan.reports.figures import ReportFigure
from subspan.reports.performance import RANKING_VERDICT
from subspan.reports.report import Report
from subspan.reports.tables import PValue, ReportTable, Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_METHODS_PER_PANEL = 7  # the number of distinct colors
PANELS_PER_ROW = 4
CHANCE_WARNING = "No method is clearly above chance, so their differences may mean nothing."
SINGLE_CLASS_WARNING = "All the probes are of one class, so always predicting it scores as well."


@dataclass
class ComparisonReportBuilder(ABC):
    """Base class of the report builders. `balanced` selects the accuracy that ranks the methods."""

    comparison: Comparison
    balanced: ClassVar[bool]

    @cached_property
    def best(self) -> Result:
        """The result with the highest accuracy, or balanced accuracy if `balanced`."""
        return max(self.comparison.results, key=partial(_get_accuracy, balanced=self.balanced))

    def build_report(self) -> Report:
        """Build the report: its summary and tables now, and its figures and files on demand."""
        comparison, settings = self.comparison, dict(self.comparison.settings)
        data = comparison.data
        summary = (
            f"{settings['samples']:,} samples of {settings['features']:,} features in "
            f"{settings['classes']:,} classes; {_describe_splits(comparison)}."
        )
        if not comparison.beats_chance:
            summary += f" {CHANCE_WARNING if len(self.best.recalls) > 1 else SINGLE_CLASS_WARNING}"
        elif not comparison.accuracy_beats_chance:
            summary += f" {RANKING_VERDICT}"
        return Report(
            f"Methods compared on {data.name}",
            summary,
            comparison.to_dict(),
            [table for table in (*self.build_tables(), self.build_tuning_table()) if table.rows],
            self.build_figures,
            data.notes + comparison.notes,
            settings,
            self.build_files,
        )

    @abstractmethod
    def build_tables(self) -> list[ReportTable]:
        """Build the tables of results. The report omits any that has no rows."""

    @abstractmethod
    def build_figures(self) -> list[ReportFigure]:
        """Build the figures of the report."""

    def build_files(self) -> dict[str, bytes]:
        """Return the contents of the files that accompany the page, such as splits.csv, by name."""
        return {"splits.csv": b"".join(iter_split_csv_chunks(self.comparison.splits))}

    def build_scores_table(self, columns: dict[str, list[Any]], note: str) -> ReportTable:
        """Build a table with a row per method and one for chance, omitting all-None columns."""
        comparison, results = self.comparison, self.comparison.results
        columns = {
            "Method": [r.method for r in results],
            **columns,
            "Strangers": [int(comparison.stranger_counts.max()) or None] * len(results),
            "p": [r.p_value and PValue(r.p_value) for r in results],
            "Dims": [r.n_components for r in results],
            "Seconds": [r.seconds for r in results],
        }
        columns = {name: cells for name, cells in columns.items() if set(cells) != {None}}
        chance = {
            "Method": "(chance)",
            "Accuracy": to_percent(comparison.chance_accuracy),
            "Balanced accuracy": to_percent(comparison.chance_balanced_accuracy),
            "AUC": to_percent(0.5),
        }
        rows = [*zip(*columns.values(), strict=True), list(map(chance.get, columns))]
        if "p" in columns:
            note += " p is the fraction of label permutations whose balanced accuracy is as high."
        unit = "episodes" if comparison.is_episodic else "splits"
        title = f"Scores (%), as mean ± SD over the {unit}"
        return ReportTable("scores", title, list(columns), rows, note)

    def build_difference_table(self) -> ReportTable:
        """Build a table of each other method's difference from the best, with a paired interval."""
        rows, best = [], self.best.method
        for method in self.comparison.methods:
            if method != best:
                mean, bounds = self.comparison.difference(method, best, balanced=self.balanced)
                verdict = "worse" if bounds and bounds[1] < 0 else "undecided"
                rows.append([method, *map(to_percent, (mean, *(bounds or (None, None)))), verdict])
        title = f"Difference from {best} in {'balanced accuracy' if self.balanced else 'accuracy'}"
        note = "Paired 95% intervals, for new data of this kind and size."
        columns = ["Method", "Points", "From", "To", "Verdict"]
        return ReportTable("differences", title, columns, rows, note)

    def build_tuning_table(self) -> ReportTable:
        """Build a table of the parameters that each grid or search selected most often."""
        rows, note = [], "Each split chose from its own training samples."
        for result in self.comparison.results:
            if result.chosen:
                params, count = Counter(map(_format_params, result.chosen)).most_common(1)[0]
                rows.append([result.method, params, count])
                grid = self.comparison.methods[result.method]
                grid = grid.method if isinstance(grid, EmbeddingMethod) else grid
                if isinstance(grid, Grid) and grid.mostly_at_its_end(result.chosen):
                    note += (
                        f" A wider grid may help {result.method}, which mostly took a last value."
                    )
        columns = ["Method", "Setting", "Splits"]
        return ReportTable("tuning", "The settings most often chosen", columns, rows, note)

    def build_curve_figure(
        self,
        name: str,
        title: str,
        plot: Callable[..., object],
        caption: str,
        methods: Sequence[str] = (),
    ) -> ReportFigure:
        """Build a figure of all methods' curves, with one panel per method if there are many."""
        methods = methods or list(self.comparison.methods)
        if len(methods) <= MAX_METHODS_PER_PANEL:
            return ReportFigure(name, title, partial(plot, self.comparison), caption)

        def draw(*axes: Axes) -> None:
            """Highlight one method's curve in each panel, and hide the unused panels."""
            for ax, method in zip(axes, methods, strict=False):
                plot(self.comparison, ax)
                plots.single_out(ax, method)
            for ax in axes[len(methods) :]:
                ax.set_axis_off()

        shape = ceil(len(methods) / PANELS_PER_ROW), PANELS_PER_ROW
        caption += " The other methods are gray."
        return ReportFigure(name, title, draw, caption, shape, (9.5, 0.4 + 1.8 * shape[0]))

    def build_accuracy_figure(self) -> ReportFigure:
        """Build a strip plot of each method's accuracy on each split."""
        title = f"{'Balanced accuracy' if self.balanced else 'Accuracy'} on each split"
        draw = partial(plots.plot_accuracy, self.comparison, balanced=self.balanced)
        size = ReportFigure.size[0], max(ReportFigure.size[1], 0.3 * len(self.comparison.results))
        caption = "The bar pools all predictions." if self.balanced else "The bar is the mean."
        return ReportFigure("accuracy", title, draw, caption, size=size)

    def build_dimension_figures(self) -> list[ReportFigure]:
        """Build the figure of accuracy against dimension, if any method has such a curve."""
        titles = [r.method for r in self.comparison.results if len(r.by_dimension[0])]
        caption = "From one fit in each split. The scores above use each method's own dimension."
        args = "dimensions", "Accuracy against dimension", _plot_log_dimensions, caption, titles
        return [self.build_curve_figure(*args)] if titles else []


def to_percent(fraction: float | None) -> Score | None:
    """Convert a fraction to a `Score` in percent, passing None through."""
    return None if fraction is None else Score(100 * fraction)


def build_accuracy_scores(comparison: Comparison, *, balanced: bool) -> list[Score]:
    """Build each method's accuracy cell in percent, marking the best if any is above chance."""
    means, scores = [_get_accuracy(result, balanced) for result in comparison.results], []
    for result, mean in zip(comparison.results, means, strict=True):
        std = result.balanced_std if balanced else result.std
        # One split has no variance, and that of splits with one probe each is not informative.
        has_std = 1 < len(result.trials) < len(result.right)
        is_best = (
            comparison.accuracy_beats_chance and len(means) > 1 and round(mean - max(means), 9) == 0
        )
        scores.append(Score(100 * mean, 100 * std if has_std else None, is_best))
    return scores


def _describe_splits(comparison: Comparison) -> str:
    """Describe the number of splits or episodes, their sizes, and any strangers."""
    splits, y = comparison.splits, np.asarray(comparison.data.y)
    train = format_count_range([len(split.train) for split in splits], "training sample")
    probes = format_count_range([len(split.probe) for split in splits], "probe")
    if comparison.is_episodic:
        counts = [np.unique_counts(y[split.gallery]).counts for split in splits]
        ways = format_count_range(list(map(len, counts)), "way")
        shots = format_count_range(np.concatenate(counts), "shot")
        episodes = format_count(len(splits), "episode")
        text = f"{train}, and {episodes} of {ways}, {shots} and {probes}"
    else:
        text = f"{format_count(len(splits), 'split')} of {train} and {probes}"
    if comparison.stranger_counts.any():
        n_impostors = [np.isin(y[s.probe], y[s.gallery], invert=True).sum() for s in splits]
        strangers = format_count_range(comparison.stranger_counts, "stranger")
        text += f", including {format_count_range(n_impostors, 'probe')} of {strangers}"
    return text


def _get_accuracy(result: Result, balanced: bool) -> float:
    """Return the balanced accuracy of `result` if `balanced`, and otherwise its plain accuracy."""
    return result.balanced_accuracy if balanced else result.accuracy


def _format_params(params: dict[str, Any]) -> str:
    """Format parameters as "C=10, gamma=0.1", without their pipeline step prefixes."""
    return ", ".join(
        f"{name.rpartition('__')[2]}={value:{'.4g' if isinstance(value, float) else ''}}"
        for name, value in params.items()
    )


def _plot_log_dimensions(comparison: Comparison, ax: Axes) -> None:
    """Plot accuracy against dimension, on a logarithmic x axis."""
    plots.plot_dimensions(comparison, ax).set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
