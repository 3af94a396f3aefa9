"""Plumbing without heavy imports: model files, locks, listings, messages and parameter rules."""
