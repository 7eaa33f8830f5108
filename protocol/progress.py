"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called, from any thread, with what is being done, how much is done, and of how much (0: unknown)."""


def silent(activity: str, done: int, total: int) -> None:
    return
