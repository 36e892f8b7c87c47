"""Figures, on matplotlib. Each takes `ax=` and returns the axes."""
