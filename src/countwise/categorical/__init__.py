"""Learning with counts: per-class counts and log-odds for high-cardinality categories."""

from countwise.categorical.featurizer import CountFeaturizer

__all__ = ["CountFeaturizer"]
