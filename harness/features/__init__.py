"""Feature sets: named formulas over the inputs of a sequence. They never see labels."""
