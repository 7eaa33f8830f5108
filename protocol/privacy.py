"""An exception as text that may be published: no user, host, absolute path or environment value."""

import getpass
import os
import platform
import re
import traceback
from contextlib import suppress
from pathlib import Path

_MAX_CHARACTERS = 2000
_FRAMES = 8
# Shorter values, such as "1" or "true", are ordinary words of a message.
_SHORTEST_SECRET = 6
_QUOTED_PATH = re.compile(r"""(['"])(?:[A-Za-z]:[\\/]|~?/|\\\\)[^'"\n]*\1""")
_PATH = re.compile(r"""(?<![\w.)\]])(?:\w+://|[A-Za-z]:[\\/]|~?/(?=[\w.])|\\\\)[^\s'"]*""")


def scrub(text: str) -> str:
    text = _PATH.sub("<path>", _QUOTED_PATH.sub("'<path>'", text[: 10 * _MAX_CHARACTERS]))
    for value in sorted(os.environ.values(), key=len, reverse=True):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "<environment>")
    names = [platform.node(), platform.node().partition(".")[0]]
    with suppress(KeyError, OSError):
        names.append(getpass.getuser())
    for name in filter(None, names):
        text = re.sub(rf"(?<!\w)(?<!\w-){re.escape(name)}(?!\w)", "<name>", text)
    return text[:_MAX_CHARACTERS]


def describe_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def locked_frames(error: BaseException, workspace: Path) -> list[str]:
    """Where in the locked source it was raised, innermost first."""
    frames = [(Path(frame.filename), frame) for frame in reversed(traceback.extract_tb(error.__traceback__))]
    return [
        f"{'/'.join(file.relative_to(workspace).parts[1:])}, line {frame.lineno}, in {frame.name}"
        for file, frame in frames
        if file.is_relative_to(workspace)
    ][:_FRAMES]
