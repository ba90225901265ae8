"""A report as text, JSON, GitHub annotations or a page."""
