"""Face recognition: detection, feature extraction, calibration, tracking and clustering."""
