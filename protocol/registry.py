"""What is built in, by name, and how a user's `FILE.py:Name` is found. Imports nothing until asked."""

from __future__ import annotations

import importlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..store.errors import Refused

if TYPE_CHECKING:
    from .plan import Plan
    from .study import Study

T = TypeVar("T")

BENCHMARK = "continual"
STUDIES = {BENCHMARK: ("sealrun.protocol.continual.study", "Continual")}
BUILT_IN_ANALYSES = {"nll-brier": "sealrun.protocol.continual.nll_brier"}
DEFAULT_PROTOCOL = "standard"
PROTOCOLS = {name: Path(__file__).parent / "continual" / f"{name}.toml" for name in ("standard", "demo")}

_USER_CODE = re.compile(r"(.+\.py):(\w+)")
_user_folder: Path | None = None


def allow_user_code(folder: Path) -> None:
    """Called in a worker, once the sources in `folder` are trusted. No other process loads them."""
    global _user_folder
    _user_folder = folder


def split_user_code(reference: str) -> tuple[str, str] | None:
    """The file and the name in `FILE.py:Name`, if that is what `reference` is."""
    found = _USER_CODE.fullmatch(reference)
    return (found[1], found[2]) if found else None


def can_load(reference: str) -> bool:
    """False for a user's code outside a worker that may run it."""
    return _user_folder is not None or not split_user_code(reference)


def import_user_file(file: str) -> Any:
    if _user_folder is None:
        raise Refused(f"{file} is captured code, and runs only with --trust-source.")
    if not (_user_folder / file).is_file():
        raise Refused(f"{file} is not among the locked sources.")
    module = importlib.import_module(file.removesuffix(".py").replace("/", "."))
    if Path(module.__file__ or "").resolve() != (_user_folder / file).resolve():
        raise Refused(f"{file} has the name of a module that Python or a library has already. Rename it.")
    return module


def load_user_class(reference: str, base: type[T]) -> type[T]:
    if not (parts := split_user_code(reference)):
        raise Refused(f"{reference!r} is not built in, and not of the form FILE.py:ClassName.")
    found = getattr(import_user_file(parts[0]), parts[1], None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise Refused(f"{parts[0]} has no subclass of {base.__name__} named {parts[1]}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise Refused(f"{reference} must define {', '.join(missing)}.")
    return found


def load_study(plan: Plan) -> Study:
    from .study import Study

    if plan.study in STUDIES:
        module, name = STUDIES[plan.study]
        return getattr(importlib.import_module(module), name)(plan)
    kind: Any = load_user_class(plan.study, Study)
    return kind(plan)
