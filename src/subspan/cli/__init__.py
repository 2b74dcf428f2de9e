"""The command line: argument parsing and printing. Each command is a module of `commands`."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

import subspan
from subspan.cli.commands.audit import audit_labels
from subspan.cli.commands.compare import compare_methods
from subspan.cli.commands.embed import embed_faces
from subspan.cli.commands.enroll import enroll_faces
from subspan.cli.commands.export import export_model
from subspan.cli.commands.faces import list_faces
from subspan.cli.commands.fit import fit_model
from subspan.cli.commands.group import group_photos
from subspan.cli.commands.identify import identify_faces
from subspan.cli.commands.info import print_model_info
from subspan.cli.commands.inspect import inspect_dataset
from subspan.cli.commands.library import LIBRARY_COMMANDS
from subspan.cli.commands.predict import predict_classes
from subspan.cli.commands.reassign import reassign_faces
from subspan.cli.commands.refit import refit_recognizer
from subspan.cli.commands.remove import remove_identities
from subspan.cli.commands.rename import rename_identity
from subspan.cli.commands.reproduce import reproduce_experiments
from subspan.cli.commands.train import train_recognizer
from subspan.cli.commands.transform import transform_dataset
from subspan.cli.commands.verify import verify_faces
from subspan.cli.error_handling import add_error_handling

COMMANDS: dict[str, Callable[..., int | None]] = {
    "compare": compare_methods,
    "reproduce": reproduce_experiments,
    "inspect": inspect_dataset,
    "fit": fit_model,
    "predict": predict_classes,
    "transform": transform_dataset,
    "export": export_model,
    "audit": audit_labels,
    "train": train_recognizer,
    "enroll": enroll_faces,
    "faces": list_faces,
    "reassign": reassign_faces,
    "rename": rename_identity,
    "remove": remove_identities,
    "refit": refit_recognizer,
    "identify": identify_faces,
    "verify": verify_faces,
    "group": group_photos,
    "embed": embed_faces,
    "info": print_model_info,
}

app = Typer(
    help="Discriminant subspace learning and face recognition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in COMMANDS.items():
    app.command(name)(add_error_handling(command))

library_app = Typer(
    help="Index your photos, name the faces, and find people.", no_args_is_help=True
)
for name, command in LIBRARY_COMMANDS.items():
    library_app.command(name)(add_error_handling(command))
app.add_typer(library_app, name="library")


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, Option("--version", help="Show the version.")] = False,
) -> None:
    """Print the version and exit, if --version is passed."""
    if version:
        print(f"subspan {subspan.__version__}")
        raise Exit


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its exit code."""
    # SIGTERM unwinds the stack as Ctrl-C does, which removes any partially written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports create many long-lived objects. Scanning them in each garbage collection, and once
    # more at exit, would take a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="subspan")
