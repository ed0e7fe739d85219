"""Facts about the competition's lungs, sensor and controller."""

from harness.data.schema import Grid

RESISTANCES = (5, 20, 50)
COMPLIANCES = (10, 20, 50)
STEPS = 80
PRESSURE_GRID = Grid(origin=-1.895744294564641, step=0.07030214545121005, size=950)

# The PI controller that set u_in. Its gains and target are fixed within a breath.
GAINS = (0.0, 0.01, *(tenths / 10 for tenths in range(1, 10)), *map(float, range(1, 11)))
TARGETS = (10.0, 15.0, 20.0, 25.0, 30.0, 35.0)
INTEGRAL_SECONDS = 0.5
