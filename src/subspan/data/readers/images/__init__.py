"""Image input: listing the files, decoding each one, and stacking them into a dataset."""
