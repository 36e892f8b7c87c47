"""Searches for many behaviours, and the archive in which they keep them."""
