"""Loaders for the face datasets that the papers use."""
