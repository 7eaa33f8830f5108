"""How long work tells its caller where it is."""

import threading
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called, from any thread, with what is being done, how much is done, and of how much (0: unknown)."""


def silent(activity: str, done: int, total: int) -> None:
    return


def tally(progress: Progress, activity: str, total: int) -> Callable[[int], None]:
    """Starts the activity. Any thread may call the result with the amount that it has just done."""
    counting, done = threading.Lock(), 0

    def advance(amount: int) -> None:
        nonlocal done
        with counting:
            done += amount
            progress(activity, done, total)

    advance(0)
    return advance
