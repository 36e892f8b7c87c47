"""What all compiled code shares: Numba's cache, threads and a quick sine."""
