"""Reads the networks of other tools as a network and its genes."""
