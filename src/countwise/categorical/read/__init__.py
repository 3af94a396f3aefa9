"""Which rows a training row may learn from."""
