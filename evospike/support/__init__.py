"""What every room needs: checks, files, randomness, settings and compilation."""
