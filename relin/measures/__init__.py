"""Measures: they see arrays, and know nothing of models or files."""
