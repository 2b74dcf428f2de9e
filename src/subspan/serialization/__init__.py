"""Saving and loading model files, and applying a saved model to a dataset."""
