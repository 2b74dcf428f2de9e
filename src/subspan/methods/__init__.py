"""One file for each method. The packages `base` and `ratio` hold their base classes."""
