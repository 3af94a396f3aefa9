"""Rows as events: their keys, times, values and labels, checked."""
