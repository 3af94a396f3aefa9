"""Counts as a plain table, out and in."""
