"""Expressions as LaTeX, Unicode and the model language."""
