"""From the table to columns, weights and matrices."""
