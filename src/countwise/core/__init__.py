"""Internal: what the text and categorical halves share. Nothing here is public."""
