"""Users' frames as checked columns: keys and their codes, labels, weights and times."""
