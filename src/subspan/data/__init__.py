"""Dataset loading: tables, array files, image directories and built-in datasets."""

from subspan.data.dataset import Dataset, Options
from subspan.data.reading import read_dataset

__all__ = ["Dataset", "Options", "read_dataset"]
