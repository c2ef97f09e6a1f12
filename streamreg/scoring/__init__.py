"""Applying a model to rows."""
