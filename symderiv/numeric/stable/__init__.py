"""Rewrites a model so that nothing in it, or in its derivatives, overflows on the way to a finite result."""
