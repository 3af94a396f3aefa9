"""Compiled building blocks that know no featurizer: strings, hashing, key tables, sorting."""
