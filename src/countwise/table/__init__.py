"""The text, categorical and numeric columns of one frame, and its history, side by side."""

from countwise.table.featurizer import TableFeaturizer

__all__ = ["TableFeaturizer"]
