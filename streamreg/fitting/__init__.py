"""Drivers that decide which passes a fit or an update needs."""
