"""Formatting of results as tables, figures and HTML reports."""
