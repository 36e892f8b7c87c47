"""Measures of champions on test cases, and of rankings by edge type."""
