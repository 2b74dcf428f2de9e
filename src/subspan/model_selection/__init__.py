"""Cross-validation, ridge search, replicate detection and out-of-fold results."""
