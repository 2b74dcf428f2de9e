"""The summary and report of `subspan fit --panel`."""

from functools import cached_property, partial
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from subspan.core.matrix.dispatch import to_numpy
from subspan.data.dataset import format_list
from subspan.evaluation import plots
from subspan.reports.figures import ReportFigure
from subspan.reports.fit import FitSummary
from subspan.reports.performance import MAX_CONFUSION_COLUMNS
from subspan.reports.tables import ReportTable, Score
from subspan.serialization.panel_inputs import is_per_feature

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BOX_PLOTS, BOX_PLOTS_PER_ROW = 30, 5


class PanelFitSummary(FitSummary):
    """The summary of a `PanelClassifier`, with its features in place of the importances."""

    @cached_property
    def _panel_names(self) -> list[str]:
        """The names of the panel's features, in order of selection."""
        names = self.pipeline.get_feature_names(self.data.X.shape[1])
        return [names[index] for index in self.method.panel_]

    def format_summary(self) -> str:
        """Format one line with the size of the data and of the panel."""
        return f"{super().format_summary()}, with a panel of {len(self._panel_names):,}"

    def collect_warnings(self) -> list[str]:
        """Return the fit's warnings, and one if new samples need more than the panel's features."""
        steps = [
            type(s).__name__ for s in self.pipeline.numeric_steps[:-1] if not is_per_feature(s)
        ]
        note = (
            f"{format_list(steps)} combines features, so new samples must have all of them. Omit "
            "it for a model that needs only the panel."
        )
        return super().collect_warnings() + [note] * bool(steps)

    def build_tables(self, top_k: int) -> list[ReportTable]:
        """Build the table of all the panel's features, whatever `top_k`."""
        model = self.method
        names = list(map(str, model.classes_.tolist()))
        if len(names) == 2:
            positive = 1 if model.positive_index_ is None else model.positive_index_
            codes, others = np.full(len(model.panel_), positive), names[1 - positive]
        else:
            codes, others = np.abs(model.effects_).argmax(axis=0), "the other samples"
        rows: list[list[Any]] = [
            [i + 1, name, Score(100 * frequency), float(model.effects_[code, i]), names[code]]
            for i, (name, frequency, code) in enumerate(
                zip(self._panel_names, model.selection_frequencies_.tolist(), codes, strict=True)
            )
        ]
        note = (
            "Selection frequency is the fraction of folds whose own panel has the feature. Effect "
            f"is the mean of the class minus that of {others}, in within-class standard "
            "deviations. Selection inflates it."
        )
        if self._may_be_chance:
            note += " The model may be no better than chance, and then these mean nothing."
        columns = ["Order", "Feature", "Selection frequency (%)", "Effect", "In class"]
        return [ReportTable("panel", "Panel", columns, rows, note)]

    def build_figures(self) -> list[ReportFigure]:
        """Build the plot of accuracy against size, the box plots, and the plot of the scores."""
        figures = []
        if self.out_of_fold is not None:
            caption = (
                "Each fold selects its own panel of each size, and predicts the most probable "
                "class. The highest point is optimistic, if you choose the size by it."
            )
            draw = partial(plots.plot_panel_sizes, self.method)
            title = "Accuracy against panel size"
            figures.append(ReportFigure("panel-sizes", title, draw, caption, size=(7.5, 3.6)))
        if len(self.method.classes_) <= MAX_CONFUSION_COLUMNS:
            figures.append(self._build_box_figure())
        return [*figures, self.build_scores_figure()]

    def _build_box_figure(self) -> ReportFigure:
        """Build a box plot by class for each of the panel's leading features."""
        names, inliers = self._panel_names[:MAX_BOX_PLOTS], ~self.outlier_mask
        values = to_numpy(self.data.X[:, self.method.panel_[:MAX_BOX_PLOTS]])[inliers]

        def draw(*axes: Axes) -> None:
            """Draw one feature in each subplot, and hide the unused ones."""
            for ax, name, column in zip(axes, names, values.T, strict=False):
                plots.plot_class_boxes(column, np.asarray(self.data.y)[inliers], name, ax)
            for ax in axes[len(names) :]:
                ax.set_axis_off()

        shape = ceil(len(names) / BOX_PLOTS_PER_ROW), BOX_PLOTS_PER_ROW
        caption = (
            "The training samples after preprocessing. The features were selected for these "
            "differences, which will be smaller in new samples."
        )
        title = "The panel's features by class"
        return ReportFigure("panel-features", title, draw, caption, shape, (9.5, 2.3 * shape[0]))
