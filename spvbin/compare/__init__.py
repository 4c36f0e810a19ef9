"""Modules apart from their numbering: the structure of one, and the difference between two."""
