"""Feature extraction for face recognition."""
