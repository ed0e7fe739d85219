"""FLAML, as it is when Ray and MLflow are not installed.

It would import both, which takes seconds, and Ray's samplers would replace its own and so change its searches.
"""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """FLAML looks for them again in every search."""
    hidden = [name for name in ("ray", "mlflow") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


with alone():
    from flaml import CFO, AutoML, tune

__all__ = ["CFO", "AutoML", "alone", "tune"]
