"""Every benchmark, as Markdown tables: python benchmarks/run.py [NAME ...]

Times are ratios to a baseline in the same run. SUBSPAN_DATA names the directory of real data, and
FASHION_MNIST that of Fashion-MNIST; what needs a missing one is skipped.
"""

import sys

import accuracy
import classification
import commands
import comparison
import face_error_rates
import faces
import gabor_constants
import gpu
import laboratory
import leakage
import library
import resampling
import scale
import speed
from common import MissingResourceError

MODULES = (
    speed,
    scale,
    gpu,
    commands,
    accuracy,
    classification,
    comparison,
    faces,
    face_error_rates,
    library,
    laboratory,
    leakage,
    resampling,
    gabor_constants,
)
SECTIONS = {name: section for module in MODULES for name, section in module.SECTIONS.items()}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(SECTIONS)}.")
    for name in sys.argv[1:] or SECTIONS:
        try:
            SECTIONS[name]()
        except MissingResourceError as error:
            print(f"\nSkipped {name}: there is no {error}.")
