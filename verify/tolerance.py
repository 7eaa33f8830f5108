"""How close a recomputed number must be. The verifier fixes this; nothing in a capture can loosen it."""

import math
from collections.abc import Iterator
from typing import Any

NUMBERS = 1e-9
LOGITS = 1e-3
SAMPLE_IMAGES = 500


def allowed_flips(images: int) -> int:
    """Rounding flips about one near tie in 30,000. With no cap, all-zero logits could be nudged to the labels."""
    return 3 + images // 2000


def agree(stored: Any, recomputed: Any) -> bool:
    """Floats within tolerance; counts, text and None exactly."""
    if type(stored) is float and type(recomputed) is float:
        return math.isclose(stored, recomputed, rel_tol=NUMBERS, abs_tol=NUMBERS)
    return type(stored) is type(recomputed) and stored == recomputed


def disagreements(stored: Any, recomputed: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each place where two JSON values part, with both values."""
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        for key in sorted(stored.keys() | recomputed.keys()):
            place = f"{path}.{key}".lstrip(".")
            yield from disagreements(stored.get(key, "(absent)"), recomputed.get(key, "(absent)"), place)
    elif isinstance(stored, list) and isinstance(recomputed, list) and len(stored) == len(recomputed):
        for index, pair in enumerate(zip(stored, recomputed, strict=True)):
            yield from disagreements(*pair, f"{path}[{index}]")
    elif not agree(stored, recomputed):
        yield path, stored, recomputed


def first_disagreements(stored: Any, recomputed: Any) -> str | None:
    found = list(disagreements(stored, recomputed))
    shown = "; ".join(f"{path} is {old!r:.80}, and recomputes as {new!r:.80}" for path, old, new in found[:3])
    return shown + (f"; and {len(found) - 3} more" if len(found) > 3 else "") or None
