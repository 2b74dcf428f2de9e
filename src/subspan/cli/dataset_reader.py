"""The options of every command that reads a data set, and the reading that they control."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from subspan.cli.printing import print_warning, track_progress
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.utils.messages import NO_GROUPS

if TYPE_CHECKING:
    from subspan.data import Dataset, Options
    from subspan.preprocessing.registry import StepSpec
    from subspan.serialization.dataset_pipeline import DatasetPipeline

_REPEATABLE_OPTIONS = ("ids", "features", "columns", "exclude", "where", "na_values")
_FILL_USAGE = "--fill median|min|knn"


@dataclass
class DatasetReader:
    """A reader of data sets. Each field is a command-line option."""

    label: Annotated[str | None, Option(help="The column, array or file of labels.")] = None
    metadata: Annotated[
        str | None, Option(metavar="FILE", help="A sample metadata table, joined by sample name.")
    ] = None
    metadata_key: Annotated[
        str | None, Option(metavar="SHEET", help="The worksheet of --metadata.")
    ] = None
    join: Annotated[
        str | None, Option(metavar="COLUMN", help="The column on which --metadata is joined.")
    ] = None
    ids: Annotated[
        list[str] | None, Option("--id", help="A column to treat as an ID, not as a feature.")
    ] = None
    features: Annotated[
        list[str] | None, Option("--feature", help="A column to learn, whatever it looks like.")
    ] = None
    key: Annotated[str | None, Option(help="The array, worksheet or layer to read.")] = None
    samples: Annotated[
        Literal["rows", "columns"] | None, Option(help="The axis that lists the samples.")
    ] = None
    no_header: Annotated[
        bool, Option("--no-header", help="The table has no header. Its columns are 1, 2, 3.")
    ] = False
    header: Annotated[
        bool, Option("--header", help="The first row is a header, even if it looks like data.")
    ] = False
    header_rows: Annotated[
        int | None, Option(min=0, help="The number of rows above the data, titles included.")
    ] = None
    columns: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Only these columns are data.")
    ] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="These columns are not data.")
    ] = None
    where: Annotated[
        list[str] | None, Option(help="Select samples by COLUMN=VALUE or COLUMN!=VALUE.")
    ] = None
    long: Annotated[
        str | None,
        Option(
            metavar="SAMPLE,FEATURE,VALUE",
            help="The columns of a table of one measurement per row.",
        ),
    ] = None
    na_values: Annotated[
        list[str] | None, Option(metavar="WORD", help="A further word that marks a missing number.")
    ] = None
    fill: Annotated[
        Literal["median", "min", "knn"] | None,
        Option(help="Impute missing values from the training samples."),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="A table's decimal mark.")] = None
    encoding: Annotated[str, Option(help="The encoding of a text table.")] = "utf-8"
    pattern: Annotated[str | None, Option(help="The label in sample names: '{label}_*'.")] = None
    image_shape: Annotated[str | None, Option(help="HxW of an array's flattened images.")] = None
    gray: Annotated[bool, Option("--gray", help="Convert color images to grayscale.")] = False
    skip_damaged: Annotated[bool, Option("--skip-damaged", help="Skip corrupt images.")] = False

    def build_options(self, **overrides: Any) -> Options:
        """Convert the command-line options to the library's read options, with `overrides`."""
        from subspan.data import Options
        from subspan.preprocessing.registry import parse_size

        values: dict[str, Any] = vars(self) | {
            **{name: getattr(self, name) or () for name in _REPEATABLE_OPTIONS},
            "encoding": "utf-8-sig" if self.encoding.lower() == "utf-8" else self.encoding,
            "image_shape": self.image_shape and parse_size(self.image_shape),
        }
        if values.pop("fill") and not overrides.get("keep_missing"):
            raise InvalidParameterError("--fill does not apply to a face recognizer. Omit it.")
        if self.gray and "keep_missing" not in overrides:
            raise InvalidParameterError("--gray does not apply to a face recognizer. Omit it.")
        return Options(**values | overrides)

    def read_with_steps(
        self, source: str | list[str], preprocess: str, **overrides: Any
    ) -> tuple[Dataset, list[StepSpec]]:
        """Read a data set, and parse the steps of --fill and --preprocess, in that order.

        A leading resize or align step is applied as the images are decoded. With --fill, X may
        contain NaN.
        """
        from subspan.preprocessing.registry import get_decode_time_step, parse_steps

        steps = parse_steps(preprocess, self.fill)
        if decode_step := get_decode_time_step(steps):
            overrides |= {"size": decode_step.size, "align": decode_step.name == "align"}
        hint = f"Pass {_FILL_USAGE} to impute them from the training samples."
        data = self._read_dataset(source, hint, keep_missing=self.fill is not None, **overrides)
        if self.fill and data.image_shape:
            raise InvalidParameterError(f"--fill does not apply to the images in {data.name}.")
        return data, steps

    def read_with_missing(self, sources: list[str], groups: str | None, labelled: bool) -> Dataset:
        """Read a data set as a fit would, but with NaN for any missing value."""
        return self._read_dataset(sources, "", groups, labelled=labelled, keep_missing=True)

    def read_for_model(self, pipeline: DatasetPipeline, source: str, **overrides: Any) -> Dataset:
        """Read new data with the columns and the image size that a fitted `pipeline` expects."""
        if self.fill not in (None, pipeline.imputation_strategy):
            raise InvalidParameterError(
                f"The model was not fitted with --fill {self.fill}. Fit it again with that option."
            )
        hint = f"The model cannot impute them. Fit it again with {_FILL_USAGE}."
        options = pipeline.get_read_options(source, self.label)
        if self.gray and options.get("gray") is False:
            raise InvalidParameterError("The model was fitted to color images. Omit --gray.")
        data = self._read_dataset(source, hint, **options, **overrides)
        if self.label and data.y is None:
            raise InvalidParameterError(f"{source} has no column {self.label!r} for --label.")
        return data

    def _read_dataset(
        self,
        source: str | list[str],
        missing_value_hint: str,
        groups: str | None = None,
        **overrides: Any,
    ) -> Dataset:
        """Read a data set, and print the reader's notes and the class counts."""
        import numpy as np

        from subspan.data import read_dataset
        from subspan.data.labels import format_class_counts
        from subspan.data.missing import MissingValuesError

        options = self.build_options(groups=None if groups == NO_GROUPS else groups, **overrides)
        try:
            data = read_dataset(source, options, track_progress)
        except MissingValuesError as error:
            raise InvalidDataError(f"{error.summary} {missing_value_hint}") from None
        if self.gray and not data.image_shape:
            raise InvalidParameterError(f"--gray applies to images, and {data.name} has none.")
        if groups == NO_GROUPS:
            data.groups = np.arange(data.X.shape[0])
        print_warning(*data.notes)
        if data.y is not None:
            print_warning(
                format_class_counts(
                    source if isinstance(source, str) else ", ".join(source), data.y.tolist()
                )
            )
        return data


def add_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the fields of `DatasetReader` to a command's options, and pass them as `reader`."""
    reader_parameters = signature(DatasetReader).parameters
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*signature(command).parameters.values(), *reader_parameters.values())
        if parameter.name != "reader"
    ]

    @wraps(command)
    def run_with_reader(**arguments: Any) -> None:
        """Collect the reader options into a `DatasetReader`, and call the command with it."""
        reader = DatasetReader(**{name: arguments.pop(name) for name in reader_parameters})
        command(reader=reader, **arguments)

    vars(run_with_reader)["__signature__"] = Signature(parameters)
    run_with_reader.__annotations__ = {p.name: p.annotation for p in parameters}
    return run_with_reader
