"""Planning trials, running their jobs under a budget, and storing what finishes."""
