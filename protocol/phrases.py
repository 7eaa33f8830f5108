"""Lists and counts inside messages."""

from collections.abc import Sequence
from typing import Any


def abridged(names: Sequence[Any], most: int = 12, separator: str = ", ") -> str:
    return separator.join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
