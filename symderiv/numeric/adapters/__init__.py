"""Gradient functions in the forms that other libraries call. Only `chunked` imports its library."""
