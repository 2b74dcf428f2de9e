"""Detection of gross outliers and of label noise among training samples."""
