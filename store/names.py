"""Relative paths that are safe to write, and mean the same on every file system."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator

from . import limits
from .errors import Refused

_UNSAFE_PATH = re.compile(r"(?:^|/)\.{0,2}(?:/|\Z)|[\x00\ud800-\udfff]")
_UNSAFE_IN_NAME = re.compile(r'[\x00-\x1f%/\\:*?"<>|]|^\.|[. ]\Z|^__')


def check_path(path: str) -> str:
    if len(path) > limits.PATH_CHARACTERS or _UNSAFE_PATH.search(path):
        raise ValueError(f"{path[:200]!r} is not a plain relative path in UTF-8")
    return path


RelativePath = Annotated[str, AfterValidator(check_path)]


def as_segment(name: str) -> str:
    """Any name as one path segment, with the characters that some system forbids percent-encoded."""
    return _UNSAFE_IN_NAME.sub(lambda found: "".join(f"%{ord(c):02X}" for c in found[0]), name)


def refuse_clashes(paths: Iterable[str]) -> None:
    """Refuse two paths that macOS or Windows would take for one."""
    spellings: dict[str, str] = {}
    for path in paths:
        while path:
            folded = unicodedata.normalize("NFC", path.casefold())
            known = spellings.get(folded)
            if known == path:
                break
            if known is not None:
                raise Refused(
                    f"{known!a} and {path!a} differ only in letter case or in how accents are encoded, "
                    "and would be one name on macOS or Windows. Rename one."
                )
            spellings[folded] = path
            path = path.rpartition("/")[0]


def inside(folder: Path, path: str) -> Path:
    """Where a captured `path` goes below `folder`."""
    check_path(path)
    if os.name == "nt" and (re.search(r"[\\:]", path) or PureWindowsPath(path).is_reserved()):
        raise Refused(f"{path!r} cannot be a file name on Windows. Get that file alone, under another name.")
    return folder / path
