"""Tasks on knowledge graphs."""
