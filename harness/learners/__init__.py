"""Learners. Each module imports its library only when it fits or predicts."""
