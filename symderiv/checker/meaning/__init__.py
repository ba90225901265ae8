"""From syntax to expressions in index form, under one reading of all that is ambiguous."""
