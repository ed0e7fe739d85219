"""Events as a target: a table of moments becomes labels at each step, and predictions become moments again."""
