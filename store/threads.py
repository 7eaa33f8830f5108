"""Overlapping reads and writes, with a bound on the bytes in flight."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from . import limits

T = TypeVar("T")
R = TypeVar("R")

_BYTES_IN_FLIGHT = 128 * limits.MIB
_NOTICEABLE_WAIT_SECONDS = 0.005


class ByteBudget:
    def __init__(self) -> None:
        self._held = 0
        self._changed = threading.Condition()

    def take(self, size: int) -> None:
        with self._changed:
            while self._held and self._held + size > _BYTES_IN_FLIGHT:
                self._changed.wait()
            self._held += size

    def give_back(self, size: int) -> None:
        with self._changed:
            self._held -= size
            self._changed.notify_all()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        self.take(size)
        try:
            yield
        finally:
            self.give_back(size)


def map_in_threads(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Like `map`, stopping at the first error. A future for each item would cost as much as a small read."""
    waiting = deque(enumerate(items))
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def drain() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = work(item)
            except BaseException as error:
                errors.append(error)
                waiting.clear()

    helpers = [threading.Thread(target=drain, daemon=True) for _ in range(min(threads, len(items)) - 1)]
    try:
        for helper in helpers:
            helper.start()
        drain()
        for helper in helpers:
            helper.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def map_overlapping_waits(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """For work that is mostly Python, such as small reads: one thread, until it is seen to wait for the storage.

    On cached files, two threads that pass the interpreter's lock to and fro take over twice as long as one.
    """
    results, wall, cpu = [], time.perf_counter(), time.thread_time()
    for item in items:
        if time.perf_counter() - wall > 2 * (time.thread_time() - cpu) + _NOTICEABLE_WAIT_SECONDS:
            return results + map_in_threads(work, items[len(results) :], threads)
        results.append(work(item))
    return results
