"""Preprocessing transformers for images, spectra and tables, and their command-line names."""
