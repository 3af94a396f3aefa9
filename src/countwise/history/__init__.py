"""History features: counts as they stood at the time, in windows and with late labels."""

from countwise.history.featurizer import HistoryFeaturizer

__all__ = ["HistoryFeaturizer"]
