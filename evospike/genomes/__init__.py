"""Genes for a network, one at a time, as populations and as line-ups."""
