"""`subspan fit`: fit a projection or a classifier to a data set."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

import subspan
from subspan.cli.dataset_reader import DatasetReader, add_reader_options
from subspan.cli.options import (
    DataArguments,
    ForceOption,
    GroupsOption,
    ModelOutputOption,
    PlotOption,
    PositiveOption,
    PreprocessOption,
    ReportOption,
    SensitivityOption,
    TopFeaturesOption,
    add_cwd_to_import_path,
    format_command,
)
from subspan.cli.output_validation import (
    validate_distinct_outputs,
    validate_output_figure,
    validate_output_model,
    validate_output_report,
)
from subspan.cli.printing import print_result, print_tables, print_warning, warn_if_private
from subspan.exceptions import DegenerateDataError, InvalidParameterError, reraise_as
from subspan.utils.path_guard import register_inputs


@add_reader_options
def fit_model(
    sources: DataArguments,
    reader: DatasetReader,
    model_path: ModelOutputOption,
    classify: Annotated[bool, Option("--classify", help="Fit a classifier, for predict.")] = False,
    one_class: Annotated[
        bool,
        Option("--one-class", help="Model each class on its own, to accept or reject samples."),
    ] = False,
    reject: Annotated[
        float | None,
        Option(
            help="With --one-class, the fraction of members that may be rejected.  [default: 0.05]"
        ),
    ] = None,
    panel: Annotated[
        int | None, Option(min=1, metavar="K", help="Fit a classifier that needs only K features.")
    ] = None,
    positive: PositiveOption = None,
    sensitivity: SensitivityOption = None,
    method: Annotated[
        str | None,
        Option(
            help="A method, such as lda:ridge=0.1, or a class's import path.  "
            "[default: lmts; with --classify, an ensemble]"
        ),
    ] = None,
    n_components: Annotated[
        int | None, Option("--components", min=1, help="The number of components to keep.")
    ] = None,
    balanced: Annotated[bool, Option("--balanced", help="Use equal class priors.")] = False,
    feature_layout: Annotated[
        str | None,
        Option(
            metavar="LAYOUT",
            help="For the ensemble or --one-class: sequence, unordered, or an image's HxW or "
            "HxWxC.  [default: auto]",
        ),
    ] = None,
    groups: GroupsOption = None,
    preprocess: PreprocessOption = "",
    plot: PlotOption = None,
    report: ReportOption = None,
    top: TopFeaturesOption = 5,
    force: ForceOption = False,
) -> None:
    """Fit a subspace or a classifier to a data set, and save it."""
    register_inputs(sources)
    validate_output_model(model_path, is_recognizer=False, force=force)
    validate_output_figure(plot)
    validate_output_report(report, "importances.csv", "out-of-fold.csv")
    validate_distinct_outputs(model_path, plot, report)
    from subspan.classification.threshold import find_positive_index
    from subspan.core.labels import encode_labels
    from subspan.reports.fit import FitSummary
    from subspan.reports.one_class import OneClassFitSummary
    from subspan.reports.panel import PanelFitSummary
    from subspan.serialization.dataset_pipeline import DatasetPipeline

    is_diagnostic = (positive, sensitivity) != (None, None)
    summary_class: type[FitSummary] = FitSummary
    others = {"--method": method, "--components": n_components, "--balanced": balanced}
    estimator: Any
    if one_class:
        _check_compatible_options(
            "--one-class", others | {"--panel": panel, "--positive or --sensitivity": is_diagnostic}
        )
        estimator, summary_class = subspan.OneClassClassifier(), OneClassFitSummary
        estimator.reject = estimator.reject if reject is None else reject
    elif reject is not None:
        raise InvalidParameterError("--reject needs --one-class. Otherwise pass it to predict.")
    elif panel:
        _check_compatible_options("--panel", others)
        estimator, summary_class = subspan.PanelClassifier(panel), PanelFitSummary
    else:
        estimator = _build_estimator(method, n_components, classify or is_diagnostic, balanced)
    if feature_layout:
        _set_feature_layout(estimator, feature_layout)
    is_supervised = estimator.__sklearn_tags__().target_tags.required
    data, steps = reader.read_with_steps(sources, preprocess, labelled=is_supervised, groups=groups)
    if one_class and data.y is not None and "" in data.y.tolist():  # an empty label is no class
        data, steps = reader.read_with_steps(sources, preprocess, labelled=True, groups=groups)
    if is_supervised and data.y is not None and len(classes := encode_labels(data.y)[0]) == 1:
        raise DegenerateDataError(
            f"{data.name} has only one class, {classes[0]}. Add another class, or pass --one-class "
            "for a model that accepts or rejects new samples."
        )
    if is_diagnostic and data.y is not None:  # before the fit, so that a typing error costs no time
        find_positive_index(encode_labels(data.y)[0], positive, sensitivity)
    pipeline, prepared, group_codes, out_of_fold = DatasetPipeline.fit(estimator, steps, data)
    if is_diagnostic:
        model = pipeline.final_estimator.set_positive_class(positive, sensitivity=sensitivity)
        out_of_fold = out_of_fold and model.out_of_fold_
    summary = summary_class(pipeline, prepared, group_codes, out_of_fold)
    if plot:
        summary.build_scores_figure().save_file(plot)
    if report:
        settings = {"groups": groups, "command": format_command()}
        print_warning(f"Wrote {summary.build_report(top, settings).write_to_path(report)}")
    pipeline.save(model_path)
    print_result(f"Wrote {model_path}: {summary.format_summary()}.", *summary.format_results(), "")
    print_warning(*summary.data.notes, *summary.collect_warnings())
    warn_if_private(pipeline.final_estimator)
    print_tables(*summary.build_printed_tables(top))


def _set_feature_layout(estimator: Any, text: str) -> None:
    """Set the `feature_layout` of `estimator` to the value of --feature-layout."""
    if not hasattr(estimator, "feature_layout"):
        raise InvalidParameterError(
            "--feature-layout needs --one-class, or --classify with no --method."
        )
    if re.fullmatch(r"[1-9]\d{0,8}(x[1-9]\d{0,8}){1,2}", text):
        estimator.feature_layout = tuple(map(int, text.split("x")))
    elif text in ("auto", "sequence", "unordered"):
        estimator.feature_layout = text
    else:
        raise InvalidParameterError(
            f"--feature-layout must be auto, sequence, unordered, HxW or HxWxC. Got {text!r}."
        )


def _check_compatible_options(option: str, others: Mapping[str, object]) -> None:
    """Raise if any of `others`, the values of options by flag, was passed with `option`."""
    if flags := [flag for flag, value in others.items() if value]:
        raise InvalidParameterError(f"{option} does not take {' or '.join(flags)}. Omit one.")


def _build_estimator(
    method: str | None, n_components: int | None, classify: bool, balanced: bool
) -> Any:
    """Return the unfitted projection or classifier that the options of `subspan fit` specify."""
    from subspan.evaluation.catalog import parse_projection

    if classify and method in (None, "auto"):
        if n_components:
            raise InvalidParameterError("--components needs one --method, not the ensemble.")
        return subspan.AutoClassifier("balanced" if balanced else None)
    if balanced:
        raise InvalidParameterError("--balanced needs --classify, and no --method.")
    add_cwd_to_import_path()
    estimator = parse_projection(method or "lmts")
    if n_components:
        with reraise_as(InvalidParameterError):  # a user's class may lack this parameter
            estimator.set_params(n_components=n_components)
    return subspan.SubspaceClassifier(estimator) if classify else estimator
