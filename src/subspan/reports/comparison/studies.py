"""The report of the same methods on several data sets, or at several training sizes."""

from functools import partial
from itertools import starmap
from typing import Any

from subspan.evaluation import plots
from subspan.evaluation.results import format_count_range
from subspan.evaluation.study import Study
from subspan.reports.comparison.base import build_accuracy_scores, to_percent
from subspan.reports.figures import ReportFigure
from subspan.reports.report import Report
from subspan.reports.tables import PValue, ReportTable, Score

type StudiesByTrainSize = dict[float | None, Study]  # the key is None if there is only one size


def build_study_report(studies: StudiesByTrainSize) -> Report:
    """Build a report of scores, pairwise tests and learning curves over several data sets."""
    first = next(iter(studies.values()))
    names, notes, runs = list(first.comparisons), [], []
    for size, study in studies.items():
        for name, comparison in study.comparisons.items():
            runs.append({"data": name, "train": size} | comparison.to_dict())
            notes += [f"{name}: {note}" for note in comparison.data.notes + comparison.notes]
            if (counts := comparison.stranger_counts).any():
                strangers = format_count_range(counts, "stranger")
                notes.append(f"{name}: The scores exclude the probes of {strangers} in each split.")
    tested = studies if len(names) > 1 and len(first.methods) > 1 else {}
    if tested and len(names) < first.fewest_sets:
        notes.append(
            f"With {len(first.methods)} methods, no corrected test can decide on under "
            f"{first.fewest_sets} data sets."
        )
    subject = names[0] if len(names) == 1 else f"{len(names)} data sets"
    sizes = f", at {len(studies)} training sizes" if len(studies) > 1 else ""
    settings = first.comparisons[names[0]].settings
    return Report(
        f"Methods compared on {subject}",
        f"All methods have the same splits of each data set{sizes}.",
        {"comparisons": runs, "tests": [{"train": k} | s.to_dict() for k, s in tested.items()]},
        [*_build_score_tables(studies), *starmap(_build_pairwise_table, tested.items())],
        lambda: [
            *starmap(_build_rank_figure, tested.items()),
            *_build_learning_curves(studies, names),
        ],
        list(dict.fromkeys(notes)),
        {key: settings[key] for key in ("metric", "rule", "permutations", "methods")},
    )


def _build_score_tables(studies: StudiesByTrainSize) -> list[ReportTable]:
    """Build the tables of balanced accuracies and of any permutation p-values, by data set."""
    rows, p_rows = list[list[Any]](), []
    for size, study in studies.items():
        suffix = _format_train_size(size)
        for name, run in study.comparisons.items():
            scores = build_accuracy_scores(run, balanced=True)
            rows.append([name + suffix, *scores, to_percent(run.chance_balanced_accuracy)])
            if run.settings["permutations"]:
                p_rows.append([name + suffix, *(PValue(r.p_value or 0) for r in run.results)])
        if len(study.comparisons) > 1:
            means = (100 * study.scores.mean(axis=0)).tolist()
            beats_chance = any(run.accuracy_beats_chance for run in study.comparisons.values())
            scores = [Score(mean, is_best=beats_chance and mean == max(means)) for mean in means]
            rows.append(["Mean" + suffix, *scores, None])
            rows.append(["Mean rank" + suffix, *study.mean_ranks.tolist(), None])
    title, columns = "Balanced accuracy (%), as mean ± SD over the splits", ["Data", *study.methods]
    note = "A set has no best method where none is clearly above chance."
    table = ReportTable("scores", title, [*columns, "Chance"], rows, note)
    p_table = ReportTable("shuffles", "p against shuffled labels", columns, p_rows)
    return [table, p_table] if p_rows else [table]


def _build_pairwise_table(size: float | None, study: Study) -> ReportTable:
    """Build the table of signed-rank tests between all pairs of methods, at one training size."""
    rows = [
        [*pair[:5], to_percent(pair.difference), PValue(pair.p_value), PValue(pair.p_holm)]
        for pair in study.pairs
    ]
    title = "Each pair of methods" + _format_train_size(size)
    columns = ["Method", "Against", "Wins", "Ties", "Losses", "Points", "p", "Holm's p"]
    note = "Wilcoxon's signed-rank test over the data sets, with Holm's correction for all pairs."
    return ReportTable(_format_file_stem("tests", size), title, columns, rows, note)


def _build_rank_figure(size: float | None, study: Study) -> ReportFigure:
    """Build the critical-difference diagram of `study`, at one training size."""
    title = "Critical differences" + _format_train_size(size)
    draw = partial(plots.plot_ranks, study)
    caption = "A bar joins methods that the corrected tests do not tell apart, at the 5% level."
    height = 1.2 + 0.13 * (len(study.methods) + len(study.cliques))
    return ReportFigure(_format_file_stem("ranks", size), title, draw, caption, size=(9, height))


def _build_learning_curves(studies: StudiesByTrainSize, names: list[str]) -> list[ReportFigure]:
    """Build a learning-curve figure for each data set, if there are several training sizes."""
    figures = []
    for number, name in enumerate(names if len(studies) > 1 else [], 1):
        runs = {size or 0: study.comparisons[name] for size, study in studies.items()}
        draw = partial(plots.plot_sizes, runs)
        figures.append(ReportFigure(f"sizes-{number}", f"Learning on {name}", draw))
    return figures


def _format_train_size(size: float | None) -> str:
    """Format the training size as a suffix for titles, which is empty if `size` is None."""
    return "" if size is None else f", training on {size:g}"


def _format_file_stem(name: str, size: float | None) -> str:
    """Append the training size to the file stem `name`, unless `size` is None."""
    return name if size is None else f"{name}-{size:g}"
