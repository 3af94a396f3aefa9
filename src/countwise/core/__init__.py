"""Internal: what the text and categorical halves share. Users import nothing from here."""
