"""Benchmarks that time countwise and its peers in one run, and check that they agree."""
