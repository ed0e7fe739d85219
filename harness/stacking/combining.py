"""The meta-learners for classes, by name; and applying any fitted one."""

import numpy as np

from harness.stacking import methods
from harness.stacking.classes import fit_mixture, fit_product, product
from harness.stacking.layers import Fit, fit_layers, layers
from harness.stacking.methods import Parameters

CLASS_METHODS: dict[str, Fit] = {"blend": fit_mixture, "product": fit_product, "layers": fit_layers}
_JOINT = {"product": product, "layers": layers}  # which need all classes at once


def combine(method: str, parameters: list[Parameters], predictions: np.ndarray) -> np.ndarray:
    """`predictions` are rows x trials x targets. One set of parameters serves all targets, or each has its own."""
    rows, _, targets = predictions.shape
    if rows == 0:
        return np.empty((0, targets))
    if method in _JOINT:
        return _JOINT[method](parameters[0], predictions[:, parameters[0]["members"]].astype(np.float64))
    own = parameters * targets if len(parameters) == 1 else parameters
    return np.column_stack([methods.apply(method, each, predictions[:, :, n]) for n, each in enumerate(own)])
