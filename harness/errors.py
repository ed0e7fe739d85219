"""Errors that the user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class HarnessError(Exception):
    exit_code = 1


class InputError(HarnessError):
    """A file, setting or budget that cannot work as given."""

    exit_code = 2


class InputWarning(UserWarning):
    """Data that can be used, but whose predictions deserve doubt."""


@contextmanager
def at(key: str) -> Iterator[None]:
    """Say where an error in the block came from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


def suggest(name: str, valid: Iterable[str]) -> str:
    """The sentence that follows 'unknown name': the nearest valid one, else all of them."""
    by_lower = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none to choose from."
