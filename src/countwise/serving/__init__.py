"""Features from a file that `export_serving` wrote, with NumPy alone. See docs/production.md."""

from countwise.serving.model import ServedModel, load
from countwise.serving.sparse import SparseRows

__all__ = ["ServedModel", "SparseRows", "load"]
