"""What the commands show of a model."""
