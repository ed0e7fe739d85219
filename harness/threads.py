"""Working on parts side by side, with only a few of them in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def side_by_side(work: Callable[[T], U], parts: Iterable[T], threads: int) -> Iterator[U]:
    """The results, in order."""
    if threads == 1:
        yield from map(work, parts)
        return
    pending = deque[Future[U]]()
    with ThreadPoolExecutor(threads) as pool:
        for part in parts:
            pending.append(pool.submit(work, part))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
