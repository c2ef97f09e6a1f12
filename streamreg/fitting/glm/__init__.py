"""Exact fits that need iteration, with or without a penalty."""
