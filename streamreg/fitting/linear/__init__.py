"""Least squares and its penalties, from the sums of one pass."""
