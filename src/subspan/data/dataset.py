"""The `Dataset` that every reader returns, the reader `Options`, and text helpers."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from subspan.base.categories import Categories, count_indicators, count_input_features
from subspan.base.feature_layout import FeatureLayout, infer_feature_layout
from subspan.core.arrays import Array, ArrayLike
from subspan.data.table_schema import TableSchema

if TYPE_CHECKING:
    from subspan.base.resampling import ModelAxis

type ImageSize = tuple[int, int]  # height, width
type ImageShape = tuple[int, ...]  # height, width, and for color images 3
type Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]

MAX_DISPLAY_LENGTH = 120  # characters of one name in a message


def ignore_progress(items: Iterable[Any], total: int, title: str) -> Iterable[Any]:
    """Return `items` unchanged: the `Progress` callback that displays nothing."""
    return items


@dataclass
class Dataset:
    """A feature matrix with its labels and metadata.

    Attributes:
        name: Name of the source, for messages and reports.
        X: Features, dense or sparse, shape (n_samples, n_features). The indicator columns of any
            categorical features come last.
        y: Labels, shape (n_samples,), or None.
        label_name: Name of the label column.
        feature_names: Name of each feature, if the source has them.
        ids: ID columns by name. They are copied to the output, and are never features.
        groups: The patient or specimen that each sample is a replicate of, shape (n_samples,).
        image_shape: For images, the shape that a sample reshapes to in C order: (height, width),
            or (height, width, 3) for RGB.
        file_shape: For image files, their most common (height, width) before any resizing.
        transposed: Whether that reshaping gives the transposed image, as MATLAB stores it.
        notes: Messages about what the reader skipped or inferred.
        schema: For a table, its layout and the role of each column.
        aligned: Whether the images were cropped by their eye coordinates as they were read.
    """

    name: str
    X: ArrayLike
    y: Array | None = None
    label_name: str = "label"
    feature_names: list[str] | None = None
    ids: dict[str, Array] = field(default_factory=dict)
    groups: Array | None = None
    image_shape: ImageShape | None = None
    file_shape: ImageSize | None = None
    transposed: bool = False
    notes: list[str] = field(default_factory=list)
    schema: TableSchema | None = None
    aligned: bool = False

    @property
    def categories(self) -> Categories:
        """For each categorical feature, the training frequency of each of its categories."""
        return self.schema.categories if self.schema else {}

    @property
    def n_input_features(self) -> int:
        """The number of features, with each categorical one counted once."""
        return count_input_features(self.X.shape[1], self.categories)

    @property
    def numeric_names(self) -> list[str] | None:
        """`feature_names` without the indicators of the categorical features."""
        names = self.feature_names
        return names and names[: len(names) - count_indicators(self.categories)]

    @property
    def feature_layout(self) -> FeatureLayout:
        """The shape of each image, or else the layout that the numeric features' names imply."""
        return self.image_shape or infer_feature_layout(self.numeric_names)

    def format_size(self) -> str:
        """Format the numbers of samples, input features and any classes, for a message."""
        counts = [
            format_count(self.X.shape[0], "sample"),
            format_count(self.n_input_features, "feature"),
        ]
        if self.y is not None:
            n_classes = len(set(self.y.tolist()) - {""})
            counts.append(f"{n_classes:,} {'class' if n_classes == 1 else 'classes'}")
        return ", ".join(counts)

    def picture(self, row: ArrayLike) -> Array:
        """Reshape a sample or a component, shape (n_features,), to an upright image."""
        image = (row.toarray() if hasattr(row, "toarray") else row).reshape(self.image_shape)
        return image.T if self.transposed else image


@dataclass(frozen=True)
class Options:
    """Options of `read_dataset`. An option that does not apply to the source raises an error.

    Attributes:
        label: The column or array of labels, or a file that lists them in sample order.
        groups: The column or array that identifies groups of replicates.
        ids: Columns to treat as IDs, and not as features.
        features: Columns to treat as features although they look like IDs.
        key: The array of features, the sheet of a workbook, or the layer of an .h5ad file.
        samples: The sample axis, "rows" or "columns". For an array, the number of labels usually
            determines it.
        decimal: The decimal mark, "." or ",", if the numbers are ambiguous.
        encoding: The encoding of a text table.
        pattern: The position of the label in an image's file name, such as "{label}_*".
        image_shape: The (height, width) of the flattened images in an array.
        size: The (height, width) to resize images to as they are read.
        align: Whether to rotate and crop images by their eye coordinates as they are read.
        gray: Whether to convert color images to grayscale, as `align` also does.
        skip_damaged: Whether to skip corrupt images and list them in `Dataset.notes`.
        labelled: Whether labels are required.
        expected: A fitted model's features: the only columns to read, in order, or their number.
        unused: The names in `expected` that the model never reads. They are omitted from X.
        metadata: A table of sample metadata (sample sheet), joined on the sample names.
        no_header: Whether a table starts with data. Its columns are then named 1, 2, 3.
        header: Whether a table's first row holds column names, although they look like data.
        keep_missing: Whether to return missing values as NaN, for a `Fill` step, and not raise.
        columns: Glob patterns of the only columns that are data, in either orientation.
        exclude: Glob patterns of columns that are not data.
        where: Conditions that select samples, as "COLUMN=VALUE" or "COLUMN!=VALUE".
        long: For a table with one row per measurement, its columns as "SAMPLE,FEATURE,VALUE".
            "A+B" joins two columns into one key.
        header_rows: The number of rows above the data, titles included.
        join: The column on which `metadata` is joined.
        metadata_key: The worksheet of `metadata`.
        na_values: Further words that mark a missing number, such as "<LOD".
        categorical: Whether text columns with few distinct values are features by default.
        schema: The `schema` of a training set, to apply in place of inferring one.
        axis: The fitted model's axis, for resampling. By default it is parsed from `expected`.
    """

    label: str | None = None
    groups: str | None = None
    ids: Sequence[str] = ()
    features: Sequence[str] = ()
    key: str | None = None
    samples: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    pattern: str | None = None
    image_shape: ImageSize | None = None
    size: ImageSize | None = None
    align: bool = False
    skip_damaged: bool = False
    labelled: bool = True
    expected: Sequence[str] | int | None = None
    metadata: str | None = None
    no_header: bool = False
    header: bool = False
    keep_missing: bool = False
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    where: Sequence[str] = ()
    long: str | None = None
    header_rows: int | None = None
    join: str | None = None
    metadata_key: str | None = None
    na_values: Sequence[str] = ()
    categorical: bool = True
    schema: TableSchema | None = None
    axis: ModelAxis | None = None
    unused: Sequence[str] = ()
    gray: bool = False

    def __post_init__(self) -> None:
        for name in ("ids", "features", "columns", "exclude", "where", "na_values"):
            value = getattr(self, name)  # one string is one entry, and not a list of letters
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))

    @property
    def is_training(self) -> bool:
        """Whether samples that cannot be used may be skipped. A model's input keeps them all."""
        return self.labelled or self.expected is None

    @property
    def expected_names(self) -> Sequence[str] | None:
        """`expected` if it lists feature names, or else None."""
        return self.expected if isinstance(self.expected, Sequence) else None

    @property
    def required_names(self) -> list[str]:
        """`expected_names` without the `unused` ones."""
        unused = set(self.unused)
        return [name for name in self.expected_names or () if name not in unused]


def normalize_text(text: str) -> str:
    """Strip surrounding whitespace and apply Unicode NFC normalization."""
    return unicodedata.normalize("NFC", text.strip())


def normalize_name(name: str) -> str:
    """Return a comparison key for `name` that ignores case and repeated whitespace."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def normalize_identifier(name: str) -> str:
    """Return a comparison key for `name` that ignores case, and has "_" in place of whitespace."""
    return normalize_name(name).replace(" ", "_")


def get_natural_sort_key(name: str) -> list[Any]:
    """Return a case-insensitive sort key that orders digits numerically: s2 before s10."""
    parts: list[Any] = re.split(r"(\d{1,30})", name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return [parts, name]


def format_list(names: Iterable[object], max_items: int = 8) -> str:
    """Join up to `max_items` names for a message, fewer if they are long, and count the rest."""
    texts, shown = [str(name) for name in names], list[str]()
    for text in texts[:max_items]:
        if sum(map(len, shown)) > max(20 * max_items, MAX_DISPLAY_LENGTH):
            break
        shown.append(truncate_middle(text))
    more = f" and {len(texts) - len(shown):,} more" if len(texts) > len(shown) else ""
    return ", ".join(shown) + more


def truncate_middle(text: str, max_length: int = MAX_DISPLAY_LENGTH, mark: str = "...") -> str:
    """Shorten `text` to `max_length` characters by replacing its middle with `mark`."""
    if len(text) <= max_length:
        return text
    return text[: max_length // 2 - len(mark)] + mark + text[-max_length // 2 :]


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun in the singular or plural: "1 sample", "2,000 samples"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
