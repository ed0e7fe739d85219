"""Combining stored predictions with a meta-learner, and exporting the winner."""
