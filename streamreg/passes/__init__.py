"""Running passes over the data."""
