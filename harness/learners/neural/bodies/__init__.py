"""Bodies turn inputs (batch, steps, features) into a state for each step (batch, steps, width).

Each also gets `real` (batch, steps), which is false on padding, or None if there is none. Padding lies after a
sequence's last step, and never changes the state of a real one.
"""
