"""Run notebooks, turn them into pages, and build the book."""
