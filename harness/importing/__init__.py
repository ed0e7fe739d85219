"""Bringing in trials that were run elsewhere, so that they can be stacked."""
