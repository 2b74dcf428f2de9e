"""The classifiers, the label audit, and the nearest-neighbor matching that comparisons also use."""
