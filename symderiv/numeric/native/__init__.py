"""The Numba back end: a plan as fused vector loops over blocks of samples, shared between threads."""
