"""From the table to features and summaries."""
