"""Settings chosen from a sample of the rows, before they are counted."""
