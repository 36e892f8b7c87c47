"""Genomes in the formats of other tools."""
