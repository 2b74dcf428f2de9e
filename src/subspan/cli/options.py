"""The arguments and options that several commands share."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DataArgument = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A table, an array file, a directory or CSV list of images, or the built-in data set "
        "digits or orl.",
    ),
]
DataArguments = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help="One or more tables with the same columns; or an array file, a directory, a CSV list "
        "of images, or the built-in data set digits or orl.",
    ),
]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
ModelOutputOption = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
ForceOption = Annotated[bool, Option("--force", help="Overwrite the output, whatever it is.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
CsvOption = Annotated[bool, Option("--csv", help="Print CSV.")]
ReportDirectoryOption = Annotated[
    Path | None, Option("--out", help="A directory for report.html, the figures and the tables.")
]
ReportOption = Annotated[
    Path | None,
    Option(help="A directory for report.html, the figures and the tables; or one .html file."),
]
PositiveOption = Annotated[
    str | None, Option(metavar="CLASS", help="For two classes, the one that the test detects.")
]
SensitivityOption = Annotated[
    float | None,
    Option(help="With --positive, select the threshold for this sensitivity, such as 0.95."),
]
PlotOption = Annotated[Path | None, Option(help="Plot the scores to this .png, .svg or .pdf.")]
TopFeaturesOption = Annotated[int, Option(min=0, help="The number of features to list.")]
GroupsOption = Annotated[
    str | None, Option(help="The column that groups replicates, or none for independent samples.")
]
SeedOption = Annotated[int, Option(min=0, help="The seed of the random splits.")]
PreprocessOption = Annotated[
    str,
    Option(
        help="Preprocessing steps, in order. For tables: snv, msc, savgol=WINDOW:ORDER:DERIVATIVE, "
        "range=LOW-HIGH, log, sum, pqn, standard, pareto. For images: resize=HxW, align=HxW, "
        "equalize, tantriggs, gabor. For both: unit, centre.",
        show_default=False,
    ),
]
NetworksOption = Annotated[
    Path | None, Option(metavar="DIR", help="A directory that contains the two face networks.")
]
FalseAcceptRateOption = Annotated[
    float | None,
    Option("--false-accept-rate", "--far", help="Override the model's false-accept rate."),
]


def format_command() -> str:
    """Return the running command as it could be typed again, for a report."""
    return shlex.join(["subspan", *sys.argv[1:]])


def add_cwd_to_import_path() -> None:
    """Append the working directory to `sys.path`, so that a method can be imported from it.

    It goes last, so that it shadows no installed package.
    """
    sys.path.append(str(Path.cwd()))
