"""Face detection, alignment and crop validation."""
