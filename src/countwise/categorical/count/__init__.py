"""From keys and labels to the table of their counts."""
