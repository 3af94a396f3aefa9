"""From the totals of a key at a moment to its features."""
