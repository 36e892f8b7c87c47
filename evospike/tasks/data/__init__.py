"""Tasks on data sets."""
