"""The binomial test behind every certificate, and the record of each attempt at one."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

Radius = float | Literal["inf"]


@cache
def allowed(n: int, risk: float, delta: float) -> int | None:
    """The largest k with BinomCDF(k; n, risk) ≤ delta, or None if even k = 0 is too likely."""
    from scipy.special import bdtr

    passing = int(np.count_nonzero(bdtr(np.arange(n), n, risk) <= delta))
    return passing - 1 if passing else None


def spell(radius: float) -> Radius:
    """JSON has no infinity. `float` reads the result back."""
    return "inf" if math.isinf(radius) else float(radius)


class Entry(BaseModel):
    """One attempt. `withheld` means that this class passed, and another at its checkpoint did not."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    checkpoint: int
    output: int
    n: int
    k: int | None
    delta: float
    statistic: int | Radius | None
    outcome: Literal["accepted", "withheld", "refused"]


def entries_of(meta: Mapping[str, Any], checkpoint: int | None = None) -> list[Entry]:
    entries = map(Entry.model_validate, meta["ledger"])
    return [entry for entry in entries if checkpoint in (None, entry.checkpoint)]


def ids_name(checkpoint: int) -> str:
    """The array that holds a checkpoint's calibration IDs: each entry's n in turn."""
    return f"ledger.{checkpoint}.ids"


def outcomes(passed: Sequence[bool]) -> list[Literal["accepted", "withheld", "refused"]]:
    """A checkpoint's certificates are issued together or not at all."""
    return ["accepted" if all(passed) else "withheld" if own else "refused" for own in passed]
