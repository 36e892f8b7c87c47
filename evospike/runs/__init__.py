"""The loop, the `Run` that it gives, its folder and its workers."""
