"""Importing this teaches skl2onnx to convert CountFeaturizer and the text classes."""

from countwise.onnx import counts, text

counts.register()
text.register()
