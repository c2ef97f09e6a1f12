"""Penalties: what each one adds to the loss, and which strengths to try."""
