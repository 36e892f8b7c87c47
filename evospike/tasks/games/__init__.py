"""Tasks for several players."""
