"""The table of events, and the totals that it gives for any key and moment."""
