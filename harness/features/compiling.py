"""numba, with its results cached on disk where that is possible."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], signature: str | None = None, **options: Any) -> Callable[..., Any]:
    options |= {"error_model": "numpy", "nogil": True}
    try:
        return numba.njit(signature, cache=True, **options)(function)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(signature, **options)(function)


def lean(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a small function that allocates nothing: counting references to its arrays would cost more than it does."""
    return compiled(function, _nrt=False)
