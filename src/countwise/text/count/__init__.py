"""From terms to the table of their counts."""
