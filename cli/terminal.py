"""Writing to a terminal. Text from a capture is a stranger's, so control characters are spelt out."""

import json
import sys
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Any

WIDTH = 80
# Scripts such as Persian need the two joiners.
_JOINERS = "\u200c\u200d"


def inert(text: str) -> str:
    """One line that can move no cursor, and reverse no text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.category(c) in ("Mn", "Me", "Cf") else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def say(*lines: str) -> None:
    sys.stdout.write("".join(f"{inert(line)}\n" for line in lines))


def remark(*lines: str) -> None:
    sys.stderr.write("".join(f"{inert(line)}\n" for line in lines))


def complain(message: str) -> None:
    remark(*f"sealrun: {message}".split("\n", 1))


def wrapped(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """IDs and paths stay in one piece, so that they can be copied."""
    indent = " " * len(first) if rest is None else rest
    options = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.wrap(inert(text), WIDTH, initial_indent=first, subsequent_indent=indent, **options) or [first]  # pyright: ignore


def labelled(pairs: Iterable[tuple[str, str | None]]) -> list[str]:
    return [line for label, text in pairs if text for line in wrapped(text, f"{label:<13}")]


def at_most(lines: list[str], most: int, indent: str = "  ") -> list[str]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"{indent}... and {len(lines) - most:,} more (--json has all)"]


def say_json(value: Any, **more: Any) -> None:
    from dataclasses import asdict, is_dataclass

    plain: Any = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
    print(json.dumps({**more, **plain}, indent=1))


def human_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024 or unit == "GiB":
            return f"{size:.0f} B" if unit == "B" else f"{size:.2f} {unit}"
        size /= 1024
    raise AssertionError
