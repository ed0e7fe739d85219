"""Files to Sequences and folds."""
